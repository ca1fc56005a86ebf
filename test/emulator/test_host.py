"""The emulator's stand-ins for the CUDA runtime, cuBLASLt and NCCL."""

import signal
import sys

import pytest

from harness.programs import BIN, refused, run

PROGRAMS = BIN.parent / "test"

# What each scenario must say once its fault is planted.
FAULTS = {
    "missing-wait": "nan, not 7",
    "missing-wait-in-graph": "nan, not 7",
    "overwrite-before-read": "got 2, not 1",
    "stale-event": "nan, not 7",
    "pinned-reuse": "got 2, not 1",
    "ignored-query": "got 0, not 7",
    "default-stream": "nan, not 7",
    "unwritten-memory": "nan, not 0",
    "copy-past-end": "end past their allocation",
    "allocation-in-capture": "cudaErrorStreamCaptureUnsupported",
    "unjoined-capture": "cudaErrorStreamCaptureUnjoined",
    "not-emulated": "undefined symbol: cudaCtxResetPersistingL2Cache",
    "missing-opt-in": "asks for 50176 bytes of dynamic shared memory",
    "opt-in-on-other-device": "on this device is 49152",
    "too-much-shared": "at most 232448 bytes",
    "too-many-threads": "blocks of [1025, 1, 1]",
    "store-past-end": "failed: cudaErrorLaunchFailure",
    "memory-of-other-device": "failed: cudaErrorLaunchFailure",
    "stream-of-other-device": "belongs to device 0, not to device 1",
    "hopper-kernel": "has no PTX that sm_80 can run",
    "wide-box": "256 bytes, more than the swizzle's 128",
    "short-leading-dimension": "A has 16 rows, but a leading dimension of 15",
    "fp8-not-transposed": "in FP8, A must be transposed and B must not",
    "fp8-odd-depth": "columns and their strides must be multiples of 16 bytes",
    "fp8-mixed-scales": "A and B differ in their modes of scaling",
    "fp8-scales-past-end": "a scale of cublasLtMatmul ends 16 bytes past",
    "fp8-misaligned-scale": "scales must be aligned to 16 bytes",
    "matrix-past-end": "B of cublasLtMatmul ends 28 bytes past its allocation",
    "mismatched-shapes": "op(A) is 16x16, op(B) 15x16",
    "mixed-inputs": "A and B differ in type",
    "broken-alignment": "A is not aligned to the 256 bytes",
    "accumulation-into-nothing": "nan, not 16",
    "result-over-input": "overlaps an input",
    "live-workspace": "nan, not 7",
    "different-counts": "where rank 2 calls ncclAllReduce of 1 f32",
    "different-types": "where rank 1 calls ncclAllReduce of 2 bf16",
    "different-order": "rank 0 calls ncclAllGather of 1 f32 where rank 1 calls",
    "order-across-communicators": "in different orders, and would hang",
    "unordered-communicators": "nothing orders the calls on communicators",
    "ungrouped-sends": "GPU 0 is in ncclSend of 2 f32 to rank 1",
    "short-send": "where rank 1 calls ncclSend of 1 f32",
    "missing-call": "waits for GPU 1, whose process has ended",
    "shared-device": "are both on GPU 0",
    "misplaced-block": "overlap, but not as an in-place call's do",
    "unawaited-collective": "got 1, not 2",
    "aborts-one-by-one": "Abort them all in one group",
    "graph-outlives-communicator": "a graph still holds calls",
    "window-of-plain-memory": "must lie in memory from ncclMemAlloc",
    "asymmetric-window": "at byte 12 of window 0 on the copy engines",
    "copies-on-default-stream": "cannot use the default stream",
    "freed-window": "has it as a window",
}


def emulate(*words, **options):
    return run("sp-emulate", *words, **options)


def scenario(name, variant, status):
    arch = "sm_80" if name == "hopper-kernel" else "sm_90"
    program = PROGRAMS / "planted-faults"
    return emulate("--arch", arch, program, name, variant, status=status)


def list_devices(*options, visible=None):
    """What a module sees that Python loads, under a shell."""
    code = f"import ctypes; ctypes.CDLL('{PROGRAMS}/libdevice-list.so').listDevices()"
    command = ["bash", "-c", '"$@"; exit', "bash", sys.executable, "-c", code]
    result = emulate(*options, *command, env={"CUDA_VISIBLE_DEVICES": visible})
    return result.stdout.splitlines()


def test_every_scenario_is_listed():
    assert set(emulate(PROGRAMS / "planted-faults").stdout.split()) == set(FAULTS)


@pytest.mark.parametrize("name", FAULTS)
def test_a_correct_program_passes_in_silence(name):
    result = scenario(name, "correct", status=0)
    assert (result.stdout, result.stderr) == ("passed\n", "")


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(name):
    status = 127 if name == "not-emulated" else 1
    assert FAULTS[name] in scenario(name, "planted", status).stderr


def test_a_fault_is_printed_once_and_names_its_kernel():
    message = scenario("store-past-end", "planted", status=1).stderr
    assert message.count("sp-emulate:") == 1
    assert "store" in message


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_facts_of_the_real_libraries_hold(arch):
    output = emulate("--arch", arch, PROGRAMS / "library-facts").stdout
    assert output.endswith(f"facts hold on Emulated {arch}\n")


@pytest.mark.parametrize("kind", ["processes", "threads"])
@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_collectives_carry_their_data(kind, ranks):
    assert emulate(PROGRAMS / "collective-results", kind, ranks).stdout == "passed\n"


def test_jobs_under_one_emulator_keep_apart():
    script = '"$0" processes 3 & "$0" processes 4; wait'
    result = emulate("bash", "-c", script, PROGRAMS / "collective-results")
    assert result.stdout == "passed\n" * 2


def test_the_default_machine_has_eight_hoppers():
    assert list_devices()[1:] == [
        f"bus {bus}: sm_90, 227 KiB shared, 81920 MiB" for bus in range(1, 9)
    ]


@pytest.mark.parametrize(("arch", "shared"), [("sm_75", 64), ("sm_80", 163)])
def test_options_describe_the_machine(arch, shared):
    options = ["--arch", arch, "--devices", 1, "--memory", "2GiB", "--driver", "99.1"]
    assert list_devices(*options) == [
        "driver 99010: cudaSuccess",
        f"bus 1: {arch}, {shared} KiB shared, 2048 MiB",
    ]


@pytest.mark.parametrize(
    ("visible", "buses"), [("5,2", [6, 3]), ("1,9,2", [2]), ("", []), ("-1", [])]
)
def test_visible_devices_are_chosen_as_cuda_chooses_them(visible, buses):
    status, *devices = list_devices(visible=visible)
    assert status.endswith("cudaSuccess" if buses else "cudaErrorNoDevice")
    assert [line.split(":")[0] for line in devices] == [f"bus {bus}" for bus in buses]


@pytest.mark.parametrize(("version", "number"), [("11.8", 11080), ("0.0", 0)])
def test_an_old_driver_or_none_runs_nothing(version, number):
    assert list_devices("--driver", version) == [
        f"driver {number}: cudaErrorInsufficientDriver"
    ]


def test_the_command_keeps_its_options_and_its_status():
    result = emulate("sh", "-c", 'echo "$@"; exit 3', "sh", "--arch", "-h", status=3)
    assert result.stdout == "--arch -h\n"
    emulate("sh", "-c", "kill $$", status=-signal.SIGTERM)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no command"),
        (["--arch", "sm_70", "true"], "sm_70"),
        (["--gpus", "2", "true"], "no option --gpus"),
        (["no-such-program"], "cannot run no-such-program"),
    ],
)
def test_a_bad_command_line_is_refused(words, message):
    assert message in refused("sp-emulate", *words)
