# What spdata runs on. It needs no PyTorch.
name: spdata
channels:
  - conda-forge
dependencies:
  - python=3.11
  - transformers=5.17
  - datasets=5.0
  - jinja2=3.1
  - numpy=2.4
  - pyarrow=25.0
  - python-xxhash=3.7
  - pyyaml=6.0
  - safetensors=0.8
  - tqdm=4.70
