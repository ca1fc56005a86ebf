# TensorBoard, to read event files back. Its protobuf conflicts with PyTorch's.
name: spcc-tensorboard
channels:
  - conda-forge
dependencies:
  - python=3.11
  - tensorboard=2.20
  - setuptools<81
