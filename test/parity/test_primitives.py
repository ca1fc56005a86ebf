"""Maps, reductions and the kernels that are generated for them, on the CPU."""

import re

import pytest
import torch

from harness import primitives, scalar_ops
from harness.primitives import EveryPrimitive
from harness.programs import ROOT, refused, run

LEAN = {"recompute": "layer", "mlp_tile": 24}


@pytest.mark.parametrize(
    "options",
    [
        {"micro_batch": 2, "dtype": "bf16"},
        {"mesh": "sp=2,tp=2", "overlap": 2, "zero": 3, **LEAN},
        {"mesh": "dp=2,sp=2", "overlap": 2, "micro_batch": 2, "zero": 2},
    ],
    ids=str,
)
def test_loss_and_every_gradient(work, options):
    primitives.check(work, EveryPrimitive(), **options)


def test_the_manuals_example(work):
    primitives.check(work, primitives.ManualsExample(), mesh="tp=2")


def test_recomputation_changes_no_bit(work):
    kept, again = (
        primitives.train(work, EveryPrimitive(), dtype="bf16", recompute=what).gradients
        for what in ("none", "layer")
    )
    assert [name for name in kept if not torch.equal(kept[name], again[name])] == []


def test_each_scalar_op_and_its_derivative(work):
    plan = scalar_ops.compile_plan(work)
    for limit in ("sse2", "avx2", None):
        scalar_ops.check(work, plan, env={"SPRUN_CPU_ISA": limit})


def test_inspect_and_a_dry_run_load_no_code(work):
    plan = work.compile(primitives.ManualsExample.GRAPH, seq_len=64)
    # Only a backend loads code, and with this setting none can be opened.
    env = {"SPRUN_CPU_ISA": "none"}
    job = {"data": work.data(primitives.RECORDS), "init": "random", "env": env}
    assert "SPRUN_CPU_ISA" in refused("sprun", "train", plan, out=work.path("a"), **job)
    run("sprun", "train", plan, out=work.path("b"), dry_run=True, **job)
    assert "generated kernels" in run("sprun", "inspect", plan, env=env).stdout


def test_the_manual_lists_the_ops_that_there_are_and_all_are_tested():
    def find_ops(text):
        return set(re.findall(r"\b(?:arith|math)\.\w+", text))

    built = find_ops((ROOT / "lib/Dialect/Graph/IR/Derivatives.cpp").read_text())
    assert find_ops((ROOT / "docs/graphs.md").read_text()) == built
    assert find_ops(scalar_ops.write_graph()) == built
