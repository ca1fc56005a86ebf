add_executable(spcc spcc/WholeJob.cpp spcc/spcc.cpp)
target_link_libraries(spcc PRIVATE spcc_compiler)

add_executable(spcc-opt spcc-opt/spcc-opt.cpp)
target_link_libraries(spcc-opt PRIVATE spcc_compiler MLIROptLib)

set(SPDATA_PYTHON python3 CACHE STRING "A Python with spdata/environment.yml's packages")

# Writes the script that starts spdata. ENTRY is a word of the shell's.
function(write_spdata file entry)
  quote_for_shell(python "${SPDATA_PYTHON}")
  configure_file(spdata/spdata.in ${file} @ONLY)
endfunction()

function(quote_for_shell result text)
  string(REPLACE "'" "'\\''" text "${text}")
  set(${result} "'${text}'" PARENT_SCOPE)
endfunction()

quote_for_shell(source_entry "${CMAKE_CURRENT_SOURCE_DIR}/spdata/run.py")
write_spdata(${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/spdata "${source_entry}")
write_spdata(installed/spdata [["$root/share/spcc/run.py"]])
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sptrack/sptrack.py
  ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sptrack SYMBOLIC)

install_binary(spcc compiler)
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/installed/spdata
  DESTINATION bin COMPONENT compiler)
install(PROGRAMS sptrack/sptrack.py DESTINATION bin RENAME sptrack COMPONENT compiler)
install(DIRECTORY spdata/ DESTINATION share/spcc COMPONENT compiler
  FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(FILES options/options.json options/recipe_keys.json
  DESTINATION share/spcc/spdata COMPONENT compiler)
install(DIRECTORY python/spcc DESTINATION share/spcc/python COMPONENT compiler
  PATTERN __pycache__ EXCLUDE)
install(FILES python/pyproject.toml DESTINATION share/spcc/python COMPONENT compiler)
# The tutorial copies its files from the manual.
install(FILES ../README.md ../LICENSE DESTINATION share/doc/spcc COMPONENT compiler)
install(DIRECTORY ../docs DESTINATION share/doc/spcc COMPONENT compiler
  PATTERN __pycache__ EXCLUDE)
