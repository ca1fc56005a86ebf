# CUDA, for a machine that has no toolkit installed. It needs no GPU.
name: spcc-cuda
channels:
  - conda-forge
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - nccl=2.29
