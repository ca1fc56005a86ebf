#!/usr/bin/env bash
# Builds one output of recipe.yaml. rattler-build runs this in a copy of the sources.
set -euo pipefail

# The code is compiled as `tools/dev install` compiles it.
unset CFLAGS CPPFLAGS CXXFLAGS
[[ -n $CCACHE_DIR ]] || export CCACHE_DIR=$PWD/ccache
# The compiler is installed anew for each build, so its date says nothing.
export CCACHE_COMPILERCHECK=content
# Without this, ccache keeps nothing that uses a precompiled header.
export CCACHE_SLOPPINESS=pch_defines,time_macros

# make_component COMPONENT TARGET CMAKE_ARGUMENT...
make_component() {
  local component=$1 target=$2 from_conda
  shift 2
  read -ra from_conda <<<"$CMAKE_ARGS"
  cmake -B build -G Ninja "${from_conda[@]}" -DCMAKE_PREFIX_PATH="$PREFIX" \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" "$@"
  ninja -C build -j "$CPU_COUNT" "$target"
  cmake --install build --prefix "$PREFIX" --component "$component"
}

# The programs then find the environment's own, whatever the PATH holds.
link_helper() {
  mkdir -p "$PREFIX/libexec/spcc"
  ln -s "../../bin/$1" "$PREFIX/libexec/spcc/$1"
}

no_modules=(-DSPRUN_WITH_CPU=OFF -DSPRUN_WITH_MPI=OFF)
case $PKG_NAME in
sprun)
  make_component runtime sprun -S runtime
  link_helper mpirun
  ;;
sprun-cuda)
  # conda's list would replace the project's.
  unset CUDAARCHS
  make_component cuda sprun_cuda -S runtime "${no_modules[@]}" -DSPRUN_WITH_CUDA=ON \
    -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache
  ;;
spcc)
  make_component compiler spcc -S . "${no_modules[@]}" -DSPCC_BUILD_TESTS=OFF
  link_helper python
  "$PREFIX/bin/python" -m pip install --no-deps --no-build-isolation ./tools/python
  ;;
esac
