# shellcheck shell=bash
# Configures and builds the project with the pinned toolchain. Sourced by tools/dev.

build_folder=build
assertions=ON

# What is installed or measured has no assertions, and so needs its own folder.
use_release_build() {
  build_folder=build/release
  assertions=OFF
}

use_toolchain() {
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    die "the pinned toolchain is for Linux on x86-64"
  toolchain=$(ensure_environment toolchain environment.yml)
  # Compiling needs only this path. `use_spdata` makes the environment.
  spdata_python=$(prefix_of spdata tools/spdata/environment.yml)/bin/python
}

use_spdata() {
  ensure_environment spdata tools/spdata/environment.yml >/dev/null
}

# The toolchain's programs, without activating anything in the caller's shell.
with_toolchain() {
  # Without the sloppiness, ccache keeps nothing that uses a precompiled header.
  PATH=$toolchain/bin:$PATH CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$PWD \
    CCACHE_SLOPPINESS=pch_defines,time_macros "$@"
}

# configure CUDA: the toolkit's folder, "none", or "any" for what the build has.
configure() {
  local cuda=$1 key="$toolchain $spdata_python $PWD assertions=$assertions"
  local compiler=$toolchain/bin/x86_64-conda-linux-gnu prefixes=$toolchain
  local configured emulator_tools="" options=()
  configured=$(cat $build_folder/.configured 2>/dev/null || true)
  if [[ $cuda == any ]]; then
    [[ $configured != "$key "* ]] || return 0
    cuda=none
  fi
  if [[ $cuda != none ]]; then
    emulator_tools=$(ensure_environment emulator test/emulator/environment.yml)
    # Before the system's folders, which may hold another CUDA's libraries.
    prefixes="$prefixes;$cuda;$cuda/targets/x86_64-linux"
    options=(-DSPRUN_WITH_CUDA=ON -DCMAKE_CUDA_COMPILER="$cuda/bin/nvcc"
      -DCMAKE_CUDA_HOST_COMPILER="$compiler-g++"
      -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache
      -DCUTLASS_INCLUDE_DIR="$emulator_tools/include")
  fi
  key="$key $cuda $emulator_tools"
  [[ $configured != "$key" ]] || return 0
  say "Configuring $build_folder"
  with_toolchain env -u CFLAGS -u CXXFLAGS -u LDFLAGS \
    cmake --fresh -S . -B $build_folder -G Ninja --log-level=WARNING \
    -DCMAKE_C_COMPILER="$compiler-gcc" -DCMAKE_CXX_COMPILER="$compiler-g++" \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_PREFIX_PATH="$prefixes" \
    -DCMAKE_BUILD_RPATH="$toolchain/lib" -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" \
    -DSPCC_ASSERTIONS=$assertions -DCMAKE_COMPILE_WARNING_AS_ERROR=$assertions \
    -DSPDATA_PYTHON="$spdata_python" "${options[@]}"
  echo "$key" >$build_folder/.configured
}

# For work that needs no CUDA: it neither looks for a toolkit nor downloads one.
configure_for_cpu() {
  use_toolchain
  configure any
}

configure_with_cuda() {
  use_toolchain
  cuda=$(find_cuda)
  configure "$cuda"
}

run_ninja() {
  say "Building"
  with_toolchain ninja -C $build_folder -j "$(nproc)" "$@"
}

build() {
  configure_with_cuda
  in_background use_spdata
  run_ninja "$@"
  use_spdata
}
