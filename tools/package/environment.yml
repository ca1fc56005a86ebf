# What `tools/dev package` runs.
name: spcc-package
channels:
  - conda-forge
dependencies:
  - rattler-build=0.63
