# The reference that tests and benchmarks compare with, and the linters.
name: spcc-test
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - transformers=5.17
  - pytest=9.1
  - clang-format=21.1
  - clang-tools=21.1
  - clang=21.1
  - ruff=0.16
  - mypy=2.3
  - py-rattler
  - shellcheck
