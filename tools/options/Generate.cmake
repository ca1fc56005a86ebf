# Generates the C++ of options.json, which declares each option of spcc and sprun
# once, and lists the other keys of a job file. spdata reads the same file. This is
# CMake so that the runtime builds without Python.
#
# An option has:
#   name          --lora-rank on the command line, lora_rank in a job file, and
#                 loraRank in C++
#   type          an OptionKind of options/OptionTable.h, in lower case
#   choices       for a choice, its words, which become an enum in sprun::choice
#   placeholder   for other types, what --help calls the value
#   default       as it would be typed. A flag's is false. Leave it out if there is
#                 none, or if it depends on other options
#   commands      those that take it on the command line
#   job_file_for  commands that read it only from a job file
#   part          with "Data", it is a field of DataOptions, a base of its commands'
#                 structs. Without a part, it is a field of those structs themselves
#   traits        the members of OptionTraits that are true
#   help          its text in --help

set(option_type_flag bool)
set(option_type_text std::string)
set(option_type_path Path)
set(option_type_model std::string)
set(option_type_count int64_t)
set(option_type_natural int64_t)
set(option_type_real double)
set(option_type_duration Seconds)
set(option_type_period Period)
set(option_type_fraction double)
set(option_type_bytes int64_t)
set(option_type_mesh MeshDegrees)
set(option_type_object std::string)
set(option_type_names std::vector<std::string>)

# json_text(RESULT JSON KEY...) is empty if the key is absent.
function(json_text result json)
  string(JSON text ERROR_VARIABLE absent GET "${json}" ${ARGN})
  if(absent)
    set(text "")
  endif()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# An array of plain words, as a CMake list.
function(json_words result json key)
  json_text(array "${json}" ${key})
  string(REGEX MATCHALL "[A-Za-z0-9_-]+" words "${array}")
  set(${result} "${words}" PARENT_SCOPE)
endfunction()

# lora-rank becomes LoraRank.
function(camel_case result name)
  string(REGEX MATCHALL "[A-Za-z0-9]+" words "${name}")
  set(joined "")
  foreach(word IN LISTS words)
    string(SUBSTRING ${word} 0 1 first)
    string(SUBSTRING ${word} 1 -1 rest)
    string(TOUPPER ${first} first)
    string(APPEND joined ${first}${rest})
  endforeach()
  set(${result} ${joined} PARENT_SCOPE)
endfunction()

# Sets `value_type` for the option that is being read, and adds to `enums`.
macro(choose_value_type)
  if("canRepeat" IN_LIST traits)
    set(value_type std::vector<std::string>)
  elseif(choices MATCHES "^[0-9;]+$")
    set(value_type int64_t)
  elseif(type STREQUAL "choice")
    camel_case(enum ${name})
    string(APPEND enums "enum class ${enum} {")
    foreach(choice IN LISTS choices)
      camel_case(enumerator ${choice})
      string(APPEND enums " ${enumerator},")
    endforeach()
    string(APPEND enums " };\n")
    set(value_type choice::${enum})
  elseif(DEFINED option_type_${type})
    set(value_type ${option_type_${type}})
  else()
    message(FATAL_ERROR "${declarations}: ${name} has the unknown type '${type}'")
  endif()
endmacro()

# Adds the option that is being read to the structs that hold it.
macro(add_field)
  choose_value_type()
  string(REGEX MATCH "^([a-z0-9]+)(.*)" ignored ${name})
  set(field ${CMAKE_MATCH_1})
  camel_case(tail "${CMAKE_MATCH_2}")
  string(APPEND field "${tail}")
  set(template Option)
  if(default STREQUAL "")
    set(template OptionalOption)
  endif()
  set(owners ${part})
  foreach(command IN LISTS commands job_file_for)
    if(NOT DEFINED id_${command})
      message(FATAL_ERROR "${declarations}: ${name} has the unknown command '${command}'")
    elseif(part)
      list(APPEND bases_${id_${command}} ${part}Options)
    else()
      list(APPEND owners ${id_${command}})
    endif()
  endforeach()
  list(APPEND parts ${part})
  foreach(owner IN LISTS owners)
    string(APPEND fields_${owner}
      "  ${template}<${value_type}> ${field}{optionTable()[${index}]};\n")
    string(APPEND visits_${owner} "    visit(options.${field});\n")
  endforeach()
endmacro()

# Adds the option that is being read to the table.
macro(add_row)
  set(ids "")
  foreach(command IN LISTS commands)
    list(APPEND ids ${id_${command}})
  endforeach()
  list(JOIN ids " | " ids)
  camel_case(kind ${type})
  if(type STREQUAL "choice")
    list(JOIN choices "|" placeholder)
  endif()
  list(TRANSFORM traits REPLACE "(.+)" ".\\1 = true")
  list(JOIN traits ", " traits)
  string(APPEND option_rows "    {{${traits}}, \"${name}\", ${ids}, OptionKind::${kind}, "
    "\"${placeholder}\", \"${default}\",\n     R\"help(${help})help\"},\n")
endmacro()

macro(add_struct id)
  list(REMOVE_DUPLICATES bases_${id})
  list(JOIN bases_${id} ", " bases)
  if(bases)
    set(bases " : ${bases}")
  endif()
  string(APPEND structs "struct ${id}Options${bases} {\n${fields_${id}}\n"
    "  template <typename Options, typename Visit>\n"
    "  static void forEach(Options &options, const Visit &visit) {\n")
  foreach(base IN LISTS bases_${id})
    string(APPEND structs "    ${base}::forEach(options, visit);\n")
  endforeach()
  string(APPEND structs "${visits_${id}}  }\n};\n\n")
endmacro()

# Writes OptionStructs.inc, OptionTable.inc and RecipeKeys.inc into FOLDER, if they
# would change.
function(generate_options folder)
  set(declarations ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/options.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${declarations})
  file(READ ${declarations} json)
  foreach(output parts command_ids enums structs command_rows option_rows)
    set(${output} "")
  endforeach()

  string(JSON count LENGTH "${json}" commands)
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    foreach(key name id help)
      json_text(${key} "${json}" commands ${index} ${key})
    endforeach()
    set(id_${name} ${id})
    list(APPEND command_ids ${id})
    string(APPEND command_rows "    {${id}, \"${name}\", R\"help(${help})help\"},\n")
  endforeach()

  string(JSON count LENGTH "${json}" options)
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    json_text(option "${json}" options ${index})
    foreach(key name type placeholder default part help)
      json_text(${key} "${option}" ${key})
    endforeach()
    foreach(key choices commands job_file_for traits)
      json_words(${key} "${option}" ${key})
    endforeach()
    if(type STREQUAL "flag")
      set(default false)
    endif()
    add_field()
    add_row()
  endforeach()

  list(REMOVE_DUPLICATES parts)
  foreach(owner IN LISTS parts command_ids)
    add_struct(${owner})
  endforeach()
  json_words(spdata_keys "${json}" spdata_only)
  list(JOIN spdata_keys "\", \"" spdata_keys)

  file(CONFIGURE OUTPUT ${folder}/OptionStructs.inc @ONLY CONTENT [[
namespace choice {
@enums@} // namespace choice

@structs@]])
  file(CONFIGURE OUTPUT ${folder}/OptionTable.inc @ONLY CONTENT [[
constexpr CommandSpec commandRows[] = {
@command_rows@};

constexpr OptionSpec optionRows[] = {
@option_rows@};

constexpr std::string_view spdataRows[] = {"@spdata_keys@"};
]])

  set(recipe_keys ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/recipe_keys.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipe_keys})
  file(READ ${recipe_keys} json)
  file(CONFIGURE OUTPUT ${folder}/RecipeKeys.inc @ONLY CONTENT [[R"json(@json@)json"]])
endfunction()
