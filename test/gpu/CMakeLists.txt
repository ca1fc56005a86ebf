# What a GPU node builds: the runtime with only its CUDA backend, and five test
# programs. They land where the whole project's build puts them.
cmake_minimum_required(VERSION 3.25.2)
project(spcc_gpu_bundle LANGUAGES CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(SPRUN_WITH_CPU OFF)
set(SPRUN_WITH_MPI OFF)
set(SPRUN_WITH_CUDA ON)
# The build is on the clock, so it is only for the GPUs that the targets name.
set(CMAKE_CUDA_ARCHITECTURES 80 90-real CACHE STRING "")
include(${root}/runtime/Settings.cmake)

list(PREPEND CMAKE_PREFIX_PATH ${root}/deps)
# The carried libraries may need a newer libstdc++ than the node's.
link_directories(${root}/deps/lib)
# With this, compute-sanitizer names the source line. The code is the same.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
add_subdirectory(${root}/runtime runtime)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
find_package(GTest REQUIRED CONFIG)
file(GLOB conformance CONFIGURE_DEPENDS ../unit/conformance/*.cpp)
add_executable(unit-tests ${conformance})
target_link_libraries(unit-tests PRIVATE sprun_runtime GTest::gmock_main)
target_compile_options(unit-tests PRIVATE -O1)

add_executable(attention-bench ../bench/AttentionBench.cpp)
target_link_libraries(attention-bench PRIVATE sprun_runtime)

add_executable(collective-bench ../bench/CollectiveBench.cpp)
target_link_libraries(collective-bench PRIVATE sprun_runtime)

add_executable(grouped-bench ../bench/GroupedBench.cpp)
target_link_libraries(grouped-bench PRIVATE sprun_runtime)

add_executable(recurrent-bench ../bench/RecurrentBench.cpp)
target_link_libraries(recurrent-bench PRIVATE sprun_runtime)
