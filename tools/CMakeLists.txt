add_executable(spcc spcc/spcc.cpp)
target_link_libraries(spcc PRIVATE spcc_compiler)

add_executable(spcc-opt spcc-opt/spcc-opt.cpp)
target_link_libraries(spcc-opt PRIVATE spcc_compiler MLIROptLib)
