# shellcheck shell=bash
# Finds a CUDA toolkit, or makes one. Sourced by tools/dev.

is_whole_cuda_13() {
  "$1/bin/nvcc" --version 2>/dev/null | grep -q 'release 13\.' &&
    [[ -e $1/include/cublasLt.h ]] &&
    [[ -e $1/include/nccl.h || -e /usr/include/nccl.h ]]
}

# Prints the toolkit's folder, or "none". SPCC_CUDA=download ignores an
# installed one.
find_cuda() {
  local folder nvcc
  case ${SPCC_CUDA:-} in
  none) echo none && return ;;
  download) ;;
  "")
    nvcc=$(command -v nvcc || true)
    for folder in "${CUDA_HOME:-}" "${nvcc%/bin/nvcc}" /usr/local/cuda; do
      if [[ -n $folder ]] && is_whole_cuda_13 "$folder"; then
        echo "$folder" && return
      fi
    done
    ;;
  *)
    [[ -x $SPCC_CUDA/bin/nvcc ]] ||
      die "SPCC_CUDA is $SPCC_CUDA, which has no bin/nvcc"
    echo "$SPCC_CUDA" && return
    ;;
  esac
  ensure_environment cuda runtime/backend/cuda/environment.yml
}
