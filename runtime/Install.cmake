# The components `runtime` and `cuda`. tools/CMakeLists.txt has `compiler`.

# install_binary(TARGET COMPONENT). sprun looks for its modules in ../lib, on
# distributions that use lib64 too.
function(install_binary target component)
  # An installed file finds its libraries where the build did. Were the two paths
  # to differ, CMake would pad the build's with empty entries, which the loader
  # reads as the working folder.
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${CMAKE_BUILD_RPATH})
  # CMake leaves out the link paths that are inside the project.
  foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
    cmake_path(IS_PREFIX CMAKE_SOURCE_DIR "${prefix}" NORMALIZE in_sources)
    cmake_path(IS_PREFIX CMAKE_BINARY_DIR "${prefix}" NORMALIZE in_build)
    if(in_sources OR in_build)
      set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${prefix}/lib)
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target}
    RUNTIME DESTINATION bin COMPONENT ${component}
    LIBRARY DESTINATION lib COMPONENT ${component})
endfunction()

install_binary(sprun runtime)
if(SPRUN_WITH_CPU)
  install_binary(sprun_cpu runtime)
endif()
if(SPRUN_WITH_MPI)
  install_binary(sprun_mpi runtime)
endif()
if(SPRUN_WITH_CUDA)
  install_binary(sprun_cuda cuda)
endif()
