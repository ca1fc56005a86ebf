# These programs link to the real libraries, and know nothing of the stand-ins.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)

add_library(emulator_host_support STATIC Kernels.cu Product.cpp Ranks.cpp)
add_library(emulator_host_hopper STATIC HopperKernels.cu)
set_target_properties(emulator_host_support PROPERTIES CUDA_ARCHITECTURES 80)
set_target_properties(emulator_host_hopper PROPERTIES CUDA_ARCHITECTURES 90a)
foreach(library emulator_host_support emulator_host_hopper)
  target_include_directories(${library} PUBLIC ../..)
  target_compile_options(${library} PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--no-compress>)
endforeach()
target_include_directories(emulator_host_support SYSTEM PUBLIC
  ${CUBLASLT_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(emulator_host_support PUBLIC emulator_host_hopper
  CUDA::cudart ${CUBLASLT_LIBRARY} ${NCCL_LIBRARY} Threads::Threads)

add_executable(collective-results collective-results.cpp)
add_executable(library-facts library-facts.cpp)
add_executable(planted-faults
  CollectiveScenarios.cpp
  LaunchScenarios.cpp
  MatmulScenarios.cpp
  StreamScenarios.cpp
  WindowScenarios.cpp
  planted-faults.cpp)
foreach(program collective-results library-facts planted-faults)
  target_link_libraries(${program} PRIVATE emulator_host_support)
endforeach()
# A function that is not emulated must stop the one scenario that calls it.
target_link_options(planted-faults PRIVATE LINKER:-z,lazy)

add_library(device-list MODULE DeviceList.cpp)
target_link_libraries(device-list PRIVATE CUDA::cudart)

add_custom_target(emulator_host_tests)
add_dependencies(emulator_host_tests
  collective-results device-list library-facts planted-faults sp-emulate)
