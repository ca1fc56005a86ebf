configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_package(GTest REQUIRED)
add_executable(unit-tests EXCLUDE_FROM_ALL
  unit/BatchTest.cpp
  unit/EngineTest.cpp
  unit/HostileFilesTest.cpp
  unit/HostTest.cpp
  unit/LoaderTest.cpp
  unit/PlanTest.cpp
  unit/PrefixTreesTest.cpp
  unit/SafetensorsTest.cpp
  unit/TunerTest.cpp
  unit/conformance/ActivationTest.cpp
  unit/conformance/AttentionTest.cpp
  unit/conformance/CollectiveTest.cpp
  unit/conformance/DeltaRuleTest.cpp
  unit/conformance/Device.cpp
  unit/conformance/ExpertsTest.cpp
  unit/conformance/Fp8Test.cpp
  unit/conformance/FusedMatmulTest.cpp
  unit/conformance/LayerTest.cpp
  unit/conformance/LogProbsTest.cpp
  unit/conformance/MovementTest.cpp
  unit/conformance/NormTest.cpp
  unit/conformance/RankingTest.cpp
  unit/conformance/RoutingTest.cpp
  unit/conformance/ShortConvTest.cpp
  unit/conformance/TrainingTest.cpp
  unit/kernels/DeclarationTest.cpp
  unit/kernels/ManualTest.cpp)
# Like build/bin, this is a sibling of the folder that holds the modules.
set_target_properties(unit-tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(unit-tests PRIVATE sprun_runtime GTest::gmock_main)
# Test code compiles twice as fast like this, and runs fast enough.
target_compile_options(unit-tests PRIVATE -O1)
batch_by_folder(unit-tests)

# One test compares the manual with the kernels' declarations.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/../docs ${CMAKE_CURRENT_BINARY_DIR}/docs SYMBOLIC)

# These link MLIR, which the runtime's tests must not need.
add_executable(compiler-tests EXCLUDE_FROM_ALL
  unit/compiler/CompileTest.cpp
  unit/compiler/GeneratedKernelsTest.cpp
  unit/compiler/OptionsTest.cpp)
set_target_properties(compiler-tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(compiler-tests PRIVATE spcc_compiler GTest::gmock_main)
target_compile_definitions(compiler-tests PRIVATE
  SPCC_TEST_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/Inputs")
target_compile_options(compiler-tests PRIVATE -O0)
batch_by_folder(compiler-tests)

# The unit tests read plans that this build's compiler made.
set(plan ${CMAKE_CURRENT_BINARY_DIR}/llama.plan)
add_custom_command(OUTPUT ${plan}
  COMMAND spcc ${CMAKE_CURRENT_SOURCE_DIR}/Inputs/llama.json -o ${plan}
          --seq-len 32 --mesh dp=2,sp=2,tp=2 > /dev/null
  DEPENDS spcc Inputs/llama.json)
set(lone_plan ${CMAKE_CURRENT_BINARY_DIR}/llama-alone.plan)
add_custom_command(OUTPUT ${lone_plan}
  COMMAND spcc ${CMAKE_CURRENT_SOURCE_DIR}/Inputs/llama.json -o ${lone_plan}
          --seq-len 32 --dtype f32 > /dev/null
  DEPENDS spcc Inputs/llama.json)

function(add_benchmark name source)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE sprun_runtime)
endfunction()
add_benchmark(attention-bench bench/AttentionBench.cpp)
add_benchmark(collective-bench bench/CollectiveBench.cpp)
add_benchmark(grouped-bench bench/GroupedBench.cpp)
add_benchmark(loader-bench bench/LoaderBench.cpp)
add_benchmark(recurrent-bench bench/RecurrentBench.cpp)

add_library(network_disk MODULE EXCLUDE_FROM_ALL harness/NetworkDisk.cpp)
target_link_libraries(network_disk PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(network_disk PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} PREFIX "")

# What each of the suites of `tools/dev test` runs.
add_custom_target(lit-programs)
add_dependencies(lit-programs spcc spcc-opt sprun)
add_custom_target(unit-programs DEPENDS ${plan} ${lone_plan})
add_dependencies(unit-programs compiler-tests unit-tests sprun)
add_custom_target(python-programs)
add_dependencies(python-programs network_disk spcc spcc-opt sprun)

add_custom_target(tests)
add_dependencies(tests lit-programs unit-programs python-programs)

# No default test runs these, though clang-tidy checks that they compile.
add_custom_target(long-programs)
add_dependencies(long-programs attention-bench collective-bench grouped-bench
  loader-bench recurrent-bench)

add_subdirectory(fuzz)

if(SPRUN_WITH_CUDA)
  add_subdirectory(emulator)
  add_library(range_log MODULE EXCLUDE_FROM_ALL emulator/RangeLog.cpp)
  target_include_directories(range_log SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  add_dependencies(python-programs
    range_log sprun_cuda unit-programs emulator_host_tests emulator_kernel_tests)
  add_dependencies(long-programs emulator_cutlass_tests)
endif()
