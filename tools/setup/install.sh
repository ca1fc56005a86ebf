# shellcheck shell=bash disable=SC2154
# Installs the programs with all that they need. Sourced by tools/dev.
#
# The files are in PREFIX/libexec/spcc, and the rest of PREFIX gets links alone. So
# an upgrade replaces one folder, and no library meets another program's.

install_links=(bin/spcc bin/spdata bin/sprun share/doc/spcc)

# check_prefix PREFIX refuses, before anything is written, a prefix that would not
# work or whose files would be overwritten.
check_prefix() {
  local prefix=$1 home=$1/libexec/spcc link folder
  # conda pastes the prefix into scripts and search paths as it stands.
  [[ $prefix != *[\'\"\`\$\\:\;[:cntrl:]]* ]] ||
    die "cannot install in $prefix: conda's packages break in a path with a quote," \
      "a control character, or one of \$ \\ : ;"
  for link in "${install_links[@]}"; do
    if [[ -e $prefix/$link || -L $prefix/$link ]] &&
      [[ $(readlink "$prefix/$link") != "$home/programs/$link" ]]; then
      die "$prefix/$link is not from tools/dev install. Remove it, or name another prefix."
    fi
  done
  if [[ ! -e $home/install.lock && -n $(ls -A "$home" 2>/dev/null) ]]; then
    die "$home is not from tools/dev install. Remove it, or name another prefix."
  fi
  for folder in "$prefix/bin" "$prefix/share/doc" "$home"; do
    while [[ ! -e $folder && ! -L $folder ]]; do folder=$(dirname "$folder"); done
    [[ -d $folder && -w $folder ]] ||
      die "cannot install in $prefix: $folder is not a folder that you can write to"
  done
}

# builds_in ENVIRONMENT PACKAGE... prints the builds that it has, as dependencies.
builds_in() {
  local environment=$1 package
  shift
  for package; do
    basename -s .json "$environment/conda-meta/$package"-[0-9]*.json |
      sed -nE "s/^($package)-([^-]+)-([^-]+)$/  - \1=\2=\3/p"
  done
}

has_own_cuda() { [[ $cuda == "$cache"/* ]]; }

# Prints an environment file of the very libraries that the programs were linked to.
print_libraries() {
  echo "dependencies:"
  echo "  - patchelf"
  builds_in "$toolchain" fmt libgcc libgomp libhwy libllvm21 libstdcxx onednn openmpi \
    simdjson xxhash
  if has_own_cuda; then
    builds_in "$cuda" cuda-cudart cuda-version libcublas nccl
  fi
}

# use_libraries FILE ENVIRONMENT points a binary away from the cache. A site's CUDA
# stays where it is.
use_libraries() {
  local file=$1 patchelf=$2/bin/patchelf path folder folders
  path="\$ORIGIN/../../${2##*/}/lib"
  if [[ $file == */libsprun_cuda.so ]] && ! has_own_cuda; then
    IFS=: read -ra folders < <("$patchelf" --print-rpath "$file")
    for folder in "${folders[@]}"; do
      [[ -z $folder || $folder -ef $toolchain/lib ]] || path+=:$folder
    done
  fi
  # Unlike a RUNPATH, this wins over a cluster's LD_LIBRARY_PATH.
  "$patchelf" --force-rpath --set-rpath "$path" "$file"
}

# stage_programs FOLDER LIBRARIES SPDATA, where the last two are environments.
stage_programs() {
  local stage=$1 libraries=$2 spdata=$3 file program
  rm -rf "$stage"
  with_toolchain env -u DESTDIR cmake --install build --prefix "$stage" --strip >/dev/null
  for file in "$stage"/bin/{spcc,sprun} "$stage"/lib/*.so; do
    use_libraries "$file" "$libraries"
  done
  mkdir -p "$stage/libexec/spcc"
  ln -s "$libraries/bin/mpirun" "$stage/libexec/spcc/mpirun"
  ln -s "$spdata/bin/python" "$stage/libexec/spcc/python"
  for program in spcc spdata sprun; do
    "$stage/bin/$program" --version ||
      die "the new $program does not start, so the programs were left as they were"
  done
}

# install_programs FOLDER PREFIX, where a relative PREFIX starts from FOLDER.
install_programs() {
  [[ $# == 2 && $2 == [^-]* ]] ||
    die "give one folder to install in, as in: tools/dev install ~/.local"
  local prefix home libraries spdata link old
  prefix=$(cd "$1" && realpath -m -- "$2")
  home=$prefix/libexec/spcc
  check_prefix "$prefix"
  build spcc sprun
  [[ $cuda == none ]] || run_ninja sprun_cuda

  say "Installing in $prefix"
  mkdir -p "$home" "$prefix/bin" "$prefix/share/doc"
  {
    flock 8
    print_libraries >"$home/libraries.yml"
    libraries=$(ensure_environment libraries "$home/libraries.yml" "$home")
    spdata=$(ensure_environment spdata tools/spdata/environment.yml "$home")
    stage_programs "$home/programs-new" "$libraries" "$spdata"

    rm -rf "$home/programs-old"
    [[ ! -e $home/programs ]] || mv "$home/programs" "$home/programs-old"
    mv "$home/programs-new" "$home/programs"
    for link in "${install_links[@]}"; do
      ln -sfn "$home/programs/$link" "$prefix/$link"
    done
    for old in "$home"/{programs,libraries,spdata}-*; do
      [[ $old == "$libraries" || $old == "$spdata" ]] || rm -rf "$old"
    done
  } 8>"$home/install.lock"
  say "spcc, spdata and sprun are in $prefix/bin"
}
