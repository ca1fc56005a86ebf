# Kernels that are proven on hardware, to check the emulator with, and the tools
# that show what our own kernels compiled to.
name: spcc-emulator
channels:
  - conda-forge
dependencies:
  - cutlass=4.3
  - cuda-cuobjdump=13
  - cuda-nvdisasm=13
