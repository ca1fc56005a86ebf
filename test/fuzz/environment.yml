# The compiler of the sanitized build. libFuzzer needs clang.
name: spcc-sanitizers
channels:
  - conda-forge
dependencies:
  - clangxx=22.1
  - compiler-rt=22.1
  - llvm-openmp=22.1
  - lld=22.1
