add_executable(spcc spcc/spcc.cpp)
target_link_libraries(spcc PRIVATE spcc_compiler)

add_executable(spcc-opt spcc-opt/spcc-opt.cpp)
target_link_libraries(spcc-opt PRIVATE spcc_compiler MLIROptLib)

set(SPDATA_PYTHON python3 CACHE STRING "A Python with spdata/environment.yml's packages")
configure_file(spdata/spdata.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/spdata @ONLY)
