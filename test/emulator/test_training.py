"""The shipped programs, training on emulated GPUs."""

import math

import pytest
import torch

from harness import masks, preferences, reference
from harness.models import make_llama, make_records
from harness.programs import BIN, read_lines, run

TARGETS = ["sm_80", "sm_90"]
MESHES = ["dp=1", "dp=2,sp=2,tp=2"]
RECORDS = make_records([150, 90, 61, 17, 129, 5, 1, 30, 2, 13], ignored=0.3)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return make_llama(folder, head_dim=16, num_attention_heads=4)


def compile_for(work, model, target="sm_90", **options):
    return work.compile(model, seq_len=152, dtype="bf16", target=target, **options)


@pytest.mark.parametrize("target", TARGETS)
def test_the_conformance_suite(target):
    result = run(
        BIN.parent / "test" / "unit-tests",
        "--gtest_filter=*Conformance*",
        gpu={"arch": target},
        env={"SPRUN_TEST_TARGETS": target},
    )
    assert f"OK ] Backends/Conformance.AllToAll/{target}_BF16" in result.stdout


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("mesh", MESHES)
def test_loss_and_every_gradient(work, model, mesh, target):
    plan = compile_for(work, model, target, mesh=mesh, loss_tile=50)
    training = work.train(plan, RECORDS, global_batch=4, gpu={"arch": target})
    reference.assert_first_step_matches(training, model, RECORDS, "bf16")


@pytest.mark.parametrize(
    ("config", "mesh"),
    [
        ({"head_dim": 128, "num_attention_heads": 2, "num_hidden_layers": 1}, "tp=2"),
        ({"head_dim": 8, "num_attention_heads": 9, "num_key_value_heads": 3}, "sp=2"),
        ({"head_dim": 8, "attention_bias": True, "mlp_bias": True}, "tp=2"),
        ({"head_dim": 8, "hidden_size": 88, "intermediate_size": 35}, "dp=1"),
        ({"head_dim": 8, "tie_word_embeddings": True, "pad_token_id": 3}, "dp=2"),
    ],
)
def test_other_shapes(work, config, mesh):
    heads = config.get("num_attention_heads", 8)
    folder = make_llama(work.path("model"), **{"hidden_size": 8 * heads, **config})
    plan = compile_for(work, folder, mesh=mesh, micro_batch=2)
    training = work.train(plan, RECORDS, global_batch=4, gpu={})
    reference.assert_first_step_matches(training, folder, RECORDS, "bf16")


@pytest.mark.parametrize(("target", "mesh"), list(zip(TARGETS, MESHES, strict=True)))
@pytest.mark.parametrize("task", ["reward", "dpo"])
def test_preferences(work, model, task, target, mesh):
    if task == "reward":
        model = preferences.add_score_head(model, work.path("scorer"))
    groups = preferences.make_groups([(70, 60, 22), (1, 3, 9), (20, 5, 30, 11)])
    plan = compile_for(work, model, target, task=task, mesh=mesh)
    training = work.train(plan, groups, global_batch=2, gpu={})
    exact = preferences.Reference(task, model)
    exact.assert_first_step_matches(training, groups, "bf16")
    if task == "dpo":
        assert training.metrics[0]["loss"] == pytest.approx(math.log(2), rel=1e-6)


@pytest.mark.parametrize("target", TARGETS)
def test_records_with_their_own_masks(work, model, target):
    drawn = [masks.make_random(139, *form, seed=1) for form in masks.FORMS]
    records = [*masks.make_families(47), *drawn, RECORDS[3]]
    plan = compile_for(work, model, target, mesh="sp=2")
    training = work.train(plan, records, global_batch=8, gpu={})
    reference.assert_first_step_matches(training, model, records, "bf16")


@pytest.mark.parametrize("mesh", ["dp=1", "sp=2"])
def test_steps_on_other_batches_follow_the_cpu(work, model, mesh):
    """A batch travels during the last update, unless an evaluation comes first."""
    records = make_records([40, 32, 31, 25, 9, 8, 7, 38, 2, 17, 20, 3])
    options = {
        "steps": 5,
        "lr": 1e-2,
        "eval_data": work.data(records[:2]),
        "eval_every": 3,
    }
    plans = [
        work.compile(model, seq_len=40, dtype="bf16", target=target, mesh=mesh)
        for target in ("cpu", "sm_90")
    ]
    cpu = work.train(plans[0], records, **options)
    gpu = work.train(plans[1], records, gpu={}, **options)
    tolerance = reference.TOLERANCE["bf16"]
    for name in ("metrics.jsonl", "eval.jsonl"):
        losses = [[x["loss"] for x in read_lines(t.out / name)] for t in (gpu, cpu)]
        assert losses[0] == pytest.approx(losses[1], rel=tolerance / 10)
    reference.assert_tensors_close(gpu.weights, cpu.weights, tolerance)


def test_empty_rows(work, model):
    plan = compile_for(work, model, micro_batch=3)
    training = work.train(plan, RECORDS[1:3], gpu={})
    reference.assert_first_step_matches(training, model, RECORDS[1:3], "bf16")


def test_two_runs_give_the_same_bits(work, model):
    plan = compile_for(work, model)
    first, second = (work.train(plan, RECORDS[:3], gpu={}).weights for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_each_records_score(work, model):
    plan = compile_for(work, model, mesh="tp=2")
    _, scores = work.evaluate(plan, RECORDS[:6], gpu={})
    exact = reference.load(model)
    expected = [reference.mean_loss(exact, [record]) for record in RECORDS[:6]]
    assert [score["loss"] for score in scores] == pytest.approx(expected, rel=1e-2)


def test_the_self_test(work, model):
    plan = compile_for(work, model, mesh="sp=2,tp=2")
    result = run("sprun", "selftest", plan, reference=compile_for(work, model), gpu={})
    assert "passed: 4 ranks and one rank agree" in result.stdout
