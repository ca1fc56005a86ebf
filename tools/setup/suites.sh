# shellcheck shell=bash disable=SC2154
# Runs the test suites, each after building what it needs. Sourced by tools/dev.

use_test_tools() {
  test_tools=$(ensure_environment test test/environment.yml)
}

use_python_test_tools() {
  use_spdata
  use_test_tools
  SPCC_TRACKERS=$(ensure_environment trackers test/cli/environment.yml)
  export SPCC_TRACKERS
}

build_for_python() {
  in_background use_python_test_tools
  run_ninja "$@"
  use_python_test_tools
}

run_lit() {
  say "Running the lit tests"
  with_toolchain lit --succinct --verbose build/test "$@"
}

run_unit() {
  say "Running the unit tests"
  build/test/compiler-tests --gtest_brief=1 "$@"
  build/test/unit-tests --gtest_brief=1 "$@"
  SPRUN_CPU_ISA=avx2 build/test/unit-tests --gtest_brief=1 "$@"
  SPRUN_CPU_AMX=1 build/test/unit-tests --gtest_brief=1 \
    --gtest_filter='*Attention*/cpu_BF16:*Matmul*/cpu_BF16:*Grouped*/cpu_BF16' "$@"
}

run_python() {
  say "Running the Python tests"
  "$test_tools/bin/python" -m pytest "$@"
}

run_python_in_parallel() {
  # The workers share the cores, so a thread that spins would hold up another's.
  # Each worker has PyTorch in memory and starts up to 16 ranks, hence the limit.
  OMP_WAIT_POLICY=passive run_python -m "not long" --dist worksteal \
    --numprocesses "$(nproc)" --maxprocesses 8
}

run_default_suites() {
  configure_with_cuda
  build_for_python all tests
  run_lit
  run_unit
  run_python_in_parallel
  lint
}

# One test at a time: most of these use every core, or share a slow fixture.
run_long_suites() {
  run_ninja long-programs
  run_python -m long
  run_python test/cluster test/install
  test_sanitized
}

run_tests() {
  local suite=${1:-}
  shift || true
  case $suite in
  "") run_default_suites ;;
  all)
    run_default_suites
    run_long_suites
    ;;
  quick)
    configure_for_cpu
    build_for_python lit-programs unit-programs
    run_lit
    run_unit
    run_python -m quick
    ;;
  lit)
    configure_for_cpu
    run_ninja lit-programs
    run_lit "$@"
    ;;
  unit)
    if [[ ${SPRUN_TEST_TARGETS:-} == *sm_* ]]; then
      configure_with_cuda
      run_ninja unit-programs sprun_cuda
    else
      configure_for_cpu
      run_ninja unit-programs
    fi
    run_unit "$@"
    ;;
  python)
    configure_with_cuda
    build_for_python python-programs
    if (($#)); then run_python "$@"; else run_python_in_parallel; fi
    ;;
  sanitized) test_sanitized "$@" ;;
  *) die "there is no suite '$suite'. See tools/dev help." ;;
  esac
}
