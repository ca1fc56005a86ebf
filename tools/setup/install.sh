# shellcheck shell=bash disable=SC2154
# Installs the programs with all that they need. Sourced by tools/dev.
#
# The files are in PREFIX/libexec/spcc, and the rest of PREFIX gets links alone. So
# an upgrade replaces one folder, and no library meets another program's.

install_links=(bin/spcc bin/spdata bin/sprun bin/sptrack share/doc/spcc share/spcc)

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

# print_builds ENVIRONMENT PACKAGE... prints an environment file that asks for the
# very builds that the programs were linked to.
print_builds() {
  local environment=$1 package
  shift
  echo "dependencies:"
  for package; do
    basename -s .json "$environment/conda-meta/$package"-[0-9]*.json |
      sed -nE "s/^($package)-([^-]+)-([^-]+)$/  - \1=\2=\3/p"
  done
}

# create_environments FOLDER sets `libraries`, `spdata` and `cuda_libraries`. The
# last is empty where CUDA is the site's, or is left out.
create_environments() {
  local home=$1 pins=$1/pins.yml
  print_builds "$toolchain" fmt libgcc libgomp libhwy libllvm21 libstdcxx onednn \
    openmpi simdjson xxhash yaml-cpp >"$pins"
  echo "  - patchelf" >>"$pins"
  libraries=$(ensure_environment libraries "$pins" "$home")
  spdata=$(ensure_environment spdata tools/spdata/environment.yml "$home")
  cuda_libraries=
  if [[ $cuda == "$cache"/* ]]; then
    # Apart, since Open MPI's packages may ask for another CUDA.
    print_builds "$cuda" cuda-cudart cuda-version libcublas nccl >"$pins"
    cuda_libraries=$(ensure_environment cuda "$pins" "$home")
  fi
  rm "$pins"
}

# use_libraries FILE points a binary away from the cache.
use_libraries() {
  local file=$1 patchelf=$libraries/bin/patchelf path folder folders
  path="\$ORIGIN/../../${libraries##*/}/lib"
  if [[ $file == */libsprun_cuda.so && -n $cuda_libraries ]]; then
    path+=":\$ORIGIN/../../${cuda_libraries##*/}/lib"
  elif [[ $file == */libsprun_cuda.so ]]; then
    IFS=: read -ra folders < <("$patchelf" --print-rpath "$file")
    for folder in "${folders[@]}"; do
      [[ -z $folder || $folder -ef $toolchain/lib ]] || path+=:$folder
    done
  fi
  # Unlike a RUNPATH, this wins over a cluster's LD_LIBRARY_PATH.
  "$patchelf" --force-rpath --set-rpath "$path" "$file"
}

# stage_programs FOLDER
stage_programs() {
  local stage=$1 file program
  rm -rf "$stage"
  with_toolchain env -u DESTDIR cmake --install "$build_folder" --prefix "$stage" \
    --strip >/dev/null
  for file in "$stage"/bin/{spcc,sprun} "$stage"/lib/*.so; do
    use_libraries "$file"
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
  local prefix home libraries spdata cuda_libraries link old
  prefix=$(cd "$1" && realpath -m -- "$2")
  home=$prefix/libexec/spcc
  check_prefix "$prefix"
  use_release_build
  configure_with_cuda
  run_ninja spcc sprun
  [[ $cuda == none ]] || run_ninja sprun_cuda

  say "Installing in $prefix"
  mkdir -p "$home" "$prefix/bin" "$prefix/share/doc"
  {
    flock 8
    create_environments "$home"
    stage_programs "$home/programs-new"

    rm -rf "$home/programs-old"
    [[ ! -e $home/programs ]] || mv "$home/programs" "$home/programs-old"
    mv "$home/programs-new" "$home/programs"
    for link in "${install_links[@]}"; do
      ln -sfn "$home/programs/$link" "$prefix/$link"
    done
    for old in "$home"/{programs,libraries,spdata,cuda}-*; do
      [[ $old == "$libraries" || $old == "$spdata" || $old == "$cuda_libraries" ]] ||
        rm -rf "$old"
    done
  } 8>"$home/install.lock"
  say "spcc, spdata, sprun and sptrack are in $prefix/bin"
  say "The Python package is in $prefix/share/spcc/python, for pip or PYTHONPATH"
}
