"""`sprun selftest` compares a mesh with one rank."""

import pytest

from harness.models import make_llama
from harness.programs import refused, run


@pytest.mark.parametrize(("dtype", "limit"), [("f32", "0.0001"), ("bf16", "0.05")])
def test_a_mesh_agrees_with_one_rank(work, llama, dtype, limit):
    plan = work.compile(llama, mesh="dp=2,sp=2", dtype=dtype)
    one = work.compile(llama, dtype=dtype, micro_batch=3)
    said = run("sprun", "selftest", plan, reference=one).stdout
    assert said.startswith("passed: 4 ranks and one rank agree on the loss and 21 grad")
    assert said.endswith(f"the limit is {limit}\n")


@pytest.mark.parametrize(("zero", "alone"), [(1, 0), (2, 0), (3, 0), (0, 3)])
def test_zero_orders_the_parameters_in_its_own_way(work, llama, zero, alone):
    plan = work.compile(llama, mesh="dp=2", zero=zero, overlap=1)
    one = work.compile(llama, zero=alone)
    assert "passed" in run("sprun", "selftest", plan, reference=one).stdout


def test_a_difference_is_named(work, llama):
    graph = work.path("graph.mlir")
    text = run("spcc", llama, emit="graph").stdout
    assert "9.99999974E-6" in text or "1.000000e-05" in text
    graph.write_text(
        text.replace("9.99999974E-6", "0.5").replace("1.000000e-05", "0.5")
    )
    plan = work.compile(graph, mesh="sp=2")
    result = run("sprun", "selftest", plan, reference=work.compile(llama), status=1)
    assert "2 ranks and one rank disagree" in result.stderr
    assert "in the gradient of " in result.stderr


def test_a_reference_that_cannot_be_compared(work, llama):
    plan = work.compile(llama, mesh="sp=2")
    other = make_llama(work.path("model"), num_hidden_layers=1)
    for wrong in (plan, work.compile(llama, seq_len=16), work.compile(other)):
        message = refused("sprun", "selftest", plan, reference=wrong)
        assert "must be for one rank, with the model and the --seq-len" in message
    assert "--reference FILE is required" in refused("sprun", "selftest", plan)
