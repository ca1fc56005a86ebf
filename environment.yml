# The toolchain. `tools/dev` creates it outside the source tree.
name: spcc
channels:
  - conda-forge
dependencies:
  # Build
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - python=3.11
  # Compiler
  - mlir=21.1
  - llvmdev=21.1
  - llvm-tools=21.1
  - zlib=1.3
  - libxml2-devel=2.15
  # Runtime
  - flatbuffers=25.12
  - onednn 3.13.* omp_*
  - libhwy=1.4
  - openmpi=5.0
  - cli11=2.7
  - fmt=12.2
  - nlohmann_json=3.12
  - simdjson=4.6
  - xxhash=0.8
  - yaml-cpp=0.8
  # Tests
  - gtest=1.18
  - lit=22.1
