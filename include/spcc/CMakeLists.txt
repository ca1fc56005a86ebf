include_directories(${PROJECT_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})

# generate(SOURCE.td OUTPUT FLAGS...) writes OUTPUT beside SOURCE's mirror in
# the build tree.
macro(generate source output)
  set(LLVM_TARGET_DEFINITIONS ${source})
  cmake_path(GET LLVM_TARGET_DEFINITIONS PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  mlir_tablegen(${folder}/${output} ${ARGN})
endmacro()

macro(generate_pair source name what)
  generate(${source} ${name}.h.inc -gen-${what}-decls ${ARGN})
  generate(${source} ${name}.cpp.inc -gen-${what}-defs ${ARGN})
endmacro()

set(graph Dialect/Graph/IR)
generate_pair(${graph}/GraphBase.td GraphDialect dialect -dialect=graph)
generate_pair(${graph}/GraphBase.td GraphEnums enum)
generate_pair(${graph}/GraphBase.td GraphAttrs attrdef -attrdefs-dialect=graph)
generate_pair(${graph}/GraphBase.td GraphTypes typedef -typedefs-dialect=graph)
generate_pair(${graph}/GraphInterfaces.td GraphInterfaces op-interface)
generate_pair(${graph}/GraphOps.td GraphOps op)

set(plan Dialect/Plan/IR)
generate_pair(${plan}/PlanBase.td PlanDialect dialect -dialect=plan)
generate_pair(${plan}/PlanEnums.td PlanEnums enum)
generate_pair(${plan}/PlanOps.td PlanTypes typedef -typedefs-dialect=plan)
generate_pair(${plan}/PlanOps.td PlanInterfaces op-interface)
generate_pair(${plan}/PlanOps.td PlanOps op)

generate(Dialect/Graph/Transforms/Passes.td Passes.h.inc -gen-pass-decls -name Graph)
generate(Dialect/Plan/Transforms/Passes.td Passes.h.inc -gen-pass-decls -name Plan)
generate(Conversion/Passes.td Passes.h.inc -gen-pass-decls -name Conversion)

add_custom_target(spcc_generated DEPENDS ${TABLEGEN_OUTPUT})
