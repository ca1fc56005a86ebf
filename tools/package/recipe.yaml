# `tools/dev package` builds this. It passes the project's version, and the pins of
# the environment files, as variants: a bare name below takes its pin from there.
recipe:
  name: spcc
  version: ${{ spcc_version }}

source:
  path: ../..
  filter:
    - CMakeLists.txt
    - LICENSE
    - README.md
    - docs/
    - include/
    - lib/
    - runtime/
    - tools/

outputs:
  - package:
      name: sprun
    build:
      script:
        file: build.sh
        env:
          CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
    requirements:
      build:
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - ccache
        - cmake
        - ninja
      host:
        - cli11
        # This selects an Open MPI that sprun-cuda can be installed with.
        - cuda-version ${{ cuda_compiler_version }}.*
        - flatbuffers
        - fmt
        - libhwy
        - nlohmann_json
        - onednn
        - openmpi
        - simdjson
        - xxhash
        - yaml-cpp
      run:
        # The other builds of oneDNN do not share the backend's threads.
        - onednn * omp_*
      ignore_run_exports:
        from_package: [cli11, cuda-version, flatbuffers, nlohmann_json]
    tests:
      - script: sprun --version
    about:
      summary: Runs spcc's plans, on CPUs and with several ranks

  - package:
      name: sprun-cuda
    build:
      skip: with_cuda == "no"
      script:
        file: build.sh
        env:
          CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
    requirements:
      build:
        - ${{ compiler("cxx") }}
        - ${{ compiler("cuda") }}
        - ${{ stdlib("c") }}
        - ccache
        - cmake
        - ninja
      host:
        - cli11
        - cuda-cudart-dev
        - cuda-nvtx-dev
        - cuda-version ${{ cuda_compiler_version }}.*
        - flatbuffers
        - fmt
        - libcublas-dev
        - nccl
        - nlohmann_json
        - simdjson
        - xxhash
        - yaml-cpp
      run:
        # A module has no stable interface.
        - ${{ pin_subpackage("sprun", exact=True) }}
      ignore_run_exports:
        from_package: [cli11, flatbuffers, nlohmann_json, simdjson, yaml-cpp]
    tests:
      # -r resolves every symbol, as sprun does when it loads the module.
      - script:
          - ldd -r "$PREFIX/lib/libsprun_cuda.so" >loaded 2>&1
          - test "$(grep -cE 'not found|undefined symbol' loaded)" = 0
    about:
      summary: sprun's backend for NVIDIA GPUs

  - package:
      name: spcc
    build:
      script:
        file: build.sh
        env:
          CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
    requirements:
      build:
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - ccache
        - cmake
        - ninja
      host:
        - cli11
        - flatbuffers
        - fmt
        - libxml2-devel
        - llvmdev
        - mlir
        - nlohmann_json
        - pip
        - python ${{ spdata_python }}.*
        - setuptools
        - simdjson
        - xxhash
        - yaml-cpp
        - zlib
      run:
        - ${{ pin_subpackage("sprun", exact=True) }}
        - libllvm${{ (llvmdev | split("."))[0] }} ${{ llvmdev }}.*
        - python ${{ spdata_python }}.*
        - datasets ${{ spdata_datasets }}.*
        - jinja2 ${{ spdata_jinja2 }}.*
        - numpy ${{ spdata_numpy }}.*
        - pyarrow ${{ spdata_pyarrow }}.*
        - python-xxhash ${{ spdata_python_xxhash }}.*
        - pyyaml ${{ spdata_pyyaml }}.*
        - safetensors ${{ spdata_safetensors }}.*
        - tqdm ${{ spdata_tqdm }}.*
        - transformers ${{ spdata_transformers }}.*
      ignore_run_exports:
        # MLIR is linked statically, and CMake alone asks for the rest.
        from_package:
          [cli11, flatbuffers, libxml2-devel, mlir, nlohmann_json, simdjson, zlib]
    tests:
      - script:
          - spcc --version
          - spdata --version
          - python -c "from spcc import Engine"
    about:
      summary: A compiler for sharded transformer training, with spdata, the Python package and the manual

about:
  license: Apache-2.0
  license_file: LICENSE
