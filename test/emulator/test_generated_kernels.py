"""The PTX that the compiler writes, on emulated GPUs and through ptxas."""

import re
import subprocess
from pathlib import Path

import pytest
from bench import generated_kernels

from harness import families, primitives, recurrent, scalar_ops
from harness.programs import BIN


@pytest.mark.parametrize(
    ("target", "mesh"), [("sm_80", "sp=2,tp=2"), ("sm_90", "dp=1")]
)
def test_loss_and_every_gradient(work, target, mesh):
    options = {"gpu": {"arch": target}, "target": target, "mesh": mesh}
    primitives.check(work, primitives.EveryPrimitive(), "bf16", **options)


def test_the_manuals_example(work):
    primitives.check(work, primitives.ManualsExample(), "bf16", gpu={}, target="sm_90")


def read_ptx(plan):
    return re.search(rb"\.version [\t\n -~]*\n}\n", plan.read_bytes())[0].decode()


def assert_no_spills(plan, target):
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    nvcc = Path(re.search(r"CMAKE_CUDA_COMPILER:\w+=(.*)", cache)[1])
    ptx = plan.with_suffix(".ptx")
    ptx.write_text(read_ptx(plan))
    command = [nvcc.with_name("ptxas"), "-v", "-arch", target, ptx, "-o", f"{ptx}.bin"]
    notes = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    sizes = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill", notes)
    assert set(sizes) == {("0", "0")}


def test_each_scalar_op_and_its_derivative(work):
    plan = scalar_ops.compile_plan(work, target="sm_90", dtype="bf16")
    scalar_ops.check(work, plan, gpu={})
    assert_no_spills(plan, "sm_90")


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_swiglu_and_rms_norm_at_real_sizes(tmp_path, target):
    generated_kernels.compile_plans(BIN / "spcc", tmp_path, target, small=False)
    plan = generated_kernels.find_plan(tmp_path, "generated", target, small=False)
    assert_no_spills(plan, target)
    ptx = read_ptx(plan)
    accesses = set(re.findall(r"\b(?:ld|st)\.global(?:\.nc)?\.(\S+)", ptx))
    # A single f32 is a row's scale. All else moves in 16 bytes.
    assert "v4.b32" in accesses and accesses <= {"b32", "v4.b32", "v2.b64"}
    assert not re.search(r"\b(atom|red|call)\b", ptx)


def test_a_vector_is_stored_in_rows_that_are_not_aligned(work):
    """The router's gradient is 8 columns of a matrix that has 58."""
    keys = {"num_experts_per_tok": 8, "shared_expert_intermediate_size": 25}
    layers = {"layer_types": ["full_attention"], "num_hidden_layers": 1}
    folder = recurrent.make_model(
        work.path("model"), "qwen3_5_moe_text", **keys, **layers
    )
    families.check(work, folder, dtype="bf16", gpu={}, target="sm_90", mesh="dp=1")
