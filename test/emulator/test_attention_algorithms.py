"""Plans that name attention's algorithm 1, and the self-test that guards them."""

import re
import shutil
import subprocess

import pytest

from harness import reference
from harness.models import make_llama, make_records
from harness.programs import BIN
from harness.tuning import write_device

RECORDS = make_records([140, 9])
# On each target: the launch that has an algorithm 1, and that algorithm's kernel.
KERNELS = {
    "sm_90": ("flash_mask", "hopperPackedKernel"),
    "sm_80": ("flash_mask_grad", "fiveProductsKernel"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_llama(tmp_path_factory.mktemp("model"), head_dim=8)


def compile_with_algorithm(work, model, target):
    device = write_device(work, target, {KERNELS[target][0]: 1})
    return work.compile(model, seq_len=152, dtype="bf16", device=device)


@pytest.mark.parametrize("target", KERNELS)
def test_loss_and_every_gradient(work, model, target):
    plan, log = compile_with_algorithm(work, model, target), work.path("log")
    training = work.train(plan, RECORDS, gpu={}, env={"SP_EMULATE_LOG": str(log)})
    reference.assert_first_step_matches(training, model, RECORDS, "bf16")
    # The self-test launches it once.
    assert log.read_text().count(KERNELS[target][1]) > 1


def break_kernel(folder, name):
    """Gives a sprun in which that kernel negates where it should exponentiate."""
    module = (BIN.parent / "lib/libsprun_cuda.so").read_bytes()
    planted = re.sub(
        rb"(?s)\.entry \w*" + name.encode() + rb".*?(?=\.entry |\0)",
        lambda kernel: kernel[0].replace(b"ex2.approx.ftz.f32", b"neg.f32".ljust(18)),
        module,
    )
    assert planted != module
    for part in ("bin", "lib"):
        (folder / part).mkdir()
    (folder / "lib/libsprun_cuda.so").write_bytes(planted)
    return shutil.copy(BIN / "sprun", folder / "bin")


@pytest.mark.parametrize(
    ("target", "status", "message"),
    [
        ("sm_90", 0, "Hopper's attention kernels failed their self-test"),
        ("sm_80", 1, "algorithm 1 of flash_mask_grad failed its self-test"),
    ],
)
def test_the_self_test_runs_the_plans_algorithm(
    work, model, tmp_path, target, status, message
):
    sprun = break_kernel(tmp_path, KERNELS[target][1])

    def evaluate(plan):
        words = [sprun, "eval", plan, "--data", work.data(make_records([9]))]
        return subprocess.run(
            [BIN / "sp-emulate", *words], capture_output=True, text=True
        )

    tuned = evaluate(compile_with_algorithm(work, model, target))
    assert tuned.returncode == status and message in tuned.stderr
    plain = evaluate(work.compile(model, dtype="bf16", target=target))
    assert plain.returncode == 0 and "self-test" not in plain.stderr
