"""The PTX that the compiler writes, on emulated GPUs and through ptxas."""

import re
import subprocess
from pathlib import Path

import pytest
from bench import generated_kernels

from harness import primitives, scalar_ops
from harness.programs import BIN


@pytest.mark.parametrize(
    ("target", "mesh"), [("sm_80", "sp=2,tp=2"), ("sm_90", "dp=1")]
)
def test_loss_and_every_gradient(work, target, mesh):
    options = {"gpu": {"arch": target}, "target": target, "mesh": mesh}
    primitives.check(work, primitives.EveryPrimitive(), "bf16", **options)


def test_the_manuals_example(work):
    primitives.check(work, primitives.ManualsExample(), "bf16", gpu={}, target="sm_90")


def test_each_scalar_op_and_its_derivative(work):
    plan = scalar_ops.compile_plan(work, target="sm_90", dtype="bf16")
    scalar_ops.check(work, plan, gpu={})


@pytest.fixture(scope="module")
def ptx(tmp_path_factory):
    """That of the benchmark's SwiGLU and RMSNorm, at an 8B model's sizes."""
    folder = tmp_path_factory.mktemp("generated")
    generated_kernels.compile_plans(BIN / "spcc", folder, "sm_90", small=False)
    plan = generated_kernels.find_plan(folder, "generated", "sm_90", small=False)
    found = re.search(rb"\.version [\t\n -~]*\n}\n", plan.read_bytes())
    (folder / "kernels.ptx").write_bytes(found[0])
    return folder / "kernels.ptx"


def test_machine_code_has_no_spills(ptx):
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    nvcc = Path(re.search(r"CMAKE_CUDA_COMPILER:\w+=(.*)", cache)[1])
    command = [nvcc.with_name("ptxas"), "-v", "-arch=sm_90", ptx, "-o", f"{ptx}.cubin"]
    notes = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert (
        re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill", notes)
        == [("0", "0")] * 4
    )


def test_activations_move_in_16_bytes_with_no_atomics(ptx):
    text = ptx.read_text()
    accesses = set(re.findall(r"\b(?:ld|st)\.global(?:\.nc)?\.(\S+)", text))
    # A single f32 is a row's scale.
    assert accesses - {"b32"} <= {"v4.b32", "v2.b64"}
    assert "v4.b32" in accesses
    assert not re.search(r"\b(atom|red|call)\b", text)
