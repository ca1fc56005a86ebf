"""Candidates and winners on emulated GPUs, whose times mean nothing."""

import json
import re

import pytest

from harness import reference
from harness.models import make_llama, make_records
from harness.programs import run
from harness.tuning import FUSED, measure_winners, write_device

RECORDS = make_records([20, 9, 30])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return make_llama(folder, head_dim=8, num_attention_heads=2, num_hidden_layers=1)


def compile_with(work, model, target, winners, **options):
    device = write_device(work, target, winners)
    return work.compile(model, dtype="bf16", device=device, **options)


def list_algorithms(work, plan, records, **options):
    log = work.path("calls.txt")
    work.train(plan, records, gpu={}, env={"SP_EMULATE_LOG": str(log)}, **options)
    return set(re.findall(r"cublasLtMatmul on (\d) .* algorithm (\d)", log.read_text()))


@pytest.mark.parametrize(
    ("target", "recompute"), [("sm_80", "layer"), ("sm_90", "none")]
)
def test_parity_with_every_fused_candidate(work, model, target, recompute):
    winners = {**FUSED, "matmul": 1, "flash_mask_grad": 1}
    plan = compile_with(work, model, target, winners, recompute=recompute)
    log = work.path("calls.txt")
    options = {"gpu": {"arch": target}, "env": {"SP_EMULATE_LOG": str(log)}}
    training = work.train(plan, RECORDS, global_batch=2, **options)
    reference.assert_first_step_matches(training, model, RECORDS, "bf16")
    family = "ampere" if target == "sm_80" else "hopper"
    assert f"{family}ProductKernel" in log.read_text()


def test_measured_keys_choose_the_algorithms(work, model):
    winners = measure_winners(compile_with(work, model, "sm_90", {}), gpu={})
    assert "matmul m=32 n=144 k=40 NT bf16" in winners
    assert "matmul m=144 n=40 k=32 TN bf16 to f32 accumulate" in winners
    chosen = {key: 2 if key.startswith("matmul ") else 1 for key in winners}
    device, tuned = write_device(work, "sm_90", chosen), work.path("tuned.plan")
    # It would warn of a key that the tuned plan no longer has.
    assert run("spcc", model, "-o", tuned, seq_len=32, device=device).stderr == ""
    # Two micro-batches: the first overwrites the sums, and the second adds.
    assert list_algorithms(work, tuned, RECORDS, global_batch=2) == {("4", "2")}


def test_a_gemm_that_was_not_timed_takes_the_first_algorithm(work, model):
    """The emulated library has three, and the emulated GPU 4 multiprocessors."""
    absent = compile_with(work, model, "sm_90", {"matmul": 3})
    assert list_algorithms(work, absent, RECORDS[:1]) == {("4", "0")}

    device = write_device(work, "sm_90", {"matmul": 1}, rates={"node": 1e6})
    beside = work.compile(model, dtype="bf16", device=device, mesh="dp=2", zero=3)
    assert list_algorithms(work, beside, RECORDS) == {("4", "1"), ("3", "0")}

    in_parts = compile_with(work, model, "sm_90", {"matmul": 1}, micro_batch=2)
    assert list_algorithms(work, in_parts, RECORDS[:1]) == {("4", "1"), ("4", "0")}


def test_faulty_fused_gemms_give_way_to_the_older_ones(work, model):
    def evaluate(target, env):
        plan = compile_with(work, model, target, FUSED)
        return run("sprun", "eval", plan, data=work.data(RECORDS), gpu={}, env=env)

    faulty = evaluate("sm_90", {"SP_EMULATE_FAULTY_WGMMA": "1"})
    assert "fused GEMM kernels failed" in faulty.stderr
    losses = [json.loads(x.stdout)["loss"] for x in (faulty, evaluate("sm_80", {}))]
    assert losses[0] == losses[1]
