# The trackers that read a run's metrics. Their protobuf conflicts with PyTorch's.
name: spcc-trackers
channels:
  - conda-forge
dependencies:
  - python=3.11
  - tensorboard=2.20
  - wandb=0.25
  - mlflow-skinny=3.10
  - setuptools<81
