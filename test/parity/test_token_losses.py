"""rl, distill and weighted lm, against PyTorch on each record alone."""

from functools import partial

import pytest
import torch

from harness import decoders, experts, families, losses, reference
from harness.models import make_records
from harness.programs import run

SETTINGS = {"clip_low": 0.3, "clip_high": 0.4, "kl": 0.25, "temperature": 0.7}
PLAIN = families.make_data("lm")
TASKS = list(losses.LOSSES)


def check(work, folder, task, settings=None, records=None, **options):
    settings = (SETTINGS if task == "rl" else {}) if settings is None else settings
    model = families.load(folder)
    records = records or losses.add_values(
        task, model, PLAIN, temperature=settings.get("temperature", 1)
    )
    plan = work.compile(folder, **{"seq_len": 64, "task": task, **options})
    training = work.train(plan, records, global_batch=4, lr=0, **settings)
    loss = partial(losses.LOSSES[task], **settings)
    losses.assert_step_matches(training, model, records, loss)
    return plan, records, training


@pytest.mark.parametrize("mesh", ["dp=1", "dp=2,sp=2,tp=2"])
@pytest.mark.parametrize("task", TASKS)
def test_loss_and_every_gradient(work, llama, task, mesh):
    *_, training = check(work, llama, task, mesh=mesh, loss_tile=12)
    if task == "rl":
        assert 0.1 < training.metrics[0]["clip_fraction"] < 0.5


@pytest.mark.parametrize("task", ["rl", "distill"])
def test_a_soft_cap_and_every_memory_saving(work, task):
    folder = decoders.make_model(work.path("model"), "gemma2")
    options = {"zero": 3, "recompute": "layer", "mlp_tile": 16, "overlap": 2}
    check(work, folder, task, mesh="dp=2,tp=2", micro_batch=2, **options)


@pytest.mark.long
@pytest.mark.parametrize("task", TASKS)
def test_experts(work, task):
    folder = experts.make_model(work.path("model"), "mixtral")
    check(work, folder, task, mesh="dp=2,sp=2", ep=2)


def test_rl_needs_only_advantages(work, llama):
    records = [{**r, "advantages": 1.5 - n} for n, r in enumerate(PLAIN)]
    *_, training = check(work, llama, "rl", {}, records)
    assert training.metrics[0]["clip_fraction"] == training.metrics[0]["kl"] == 0


def test_a_ratio_that_overflows_is_clipped_like_any_other(work, llama):
    plan = work.compile(llama, task="rl")
    ids = [3, 4, 5, 6]

    def train(far):
        record = {"input_ids": ids, "advantages": [0, 1, 0, -1]}
        return work.train(plan, [{**record, "logprobs": [0, far, far, -8]}], lr=0)

    near, far = train(-20), train(-200)
    assert far.metrics[0]["loss"] == near.metrics[0]["loss"]
    assert far.metrics[0]["grad_norm"] > 0
    reference.assert_tensors_close(far.gradients, near.gradients, 0)


def test_an_id_may_repeat_and_unlabelled_entries_hold_anything(work, llama):
    record = {
        "input_ids": [3, 4, 5, 6],
        "labels": [-100, 4, -100, 6],
        "teacher_ids": [None, [7, 9, 7], [-100], [6]],
        "teacher_logprobs": [[], [-1.0, -2.0, -0.5], "none", [-3.0]],
    }
    check(work, llama, "distill", records=[record], max_top_k=3)


def test_the_values_follow_a_long_record_into_its_pieces(work, llama):
    model = reference.load(llama)
    whole = losses.add_values("lm", model, make_records([80]))
    pieces = [
        {key: values[start : start + 32] for key, values in whole[0].items()}
        for start in (0, 32, 64)
    ]
    training = work.train(work.compile(llama), whole, global_batch=4, lr=0)
    losses.assert_step_matches(training, model, pieces, losses.weighted_loss)


@pytest.mark.parametrize("task", ["mlm", "classify"])
def test_an_encoder_takes_weights(work, task):
    folder = families.make_model(work.path("model"), "bert", task)
    records = families.make_data(task)
    for number, record in enumerate(records):
        record["weights"] = 0.5 + number
    plan = work.compile(folder, seq_len=64, task=task)
    training = work.train(plan, records, global_batch=4, lr=0)
    model = families.load(folder, task)
    terms = [families.encoder_loss(model, record) for record in records]
    total = sum(r["weights"] * x for r, (x, _) in zip(records, terms, strict=True))
    loss = total / sum(count for _, count in terms)
    loss.backward()
    assert training.metrics[0]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    reference.assert_tensors_close(training.gradients, losses.gradients_of(model), 1e-4)


def test_evaluation_gives_the_metrics_and_each_records_loss(work, llama):
    model = reference.load(llama)
    records = losses.add_values("rl", model, PLAIN, temperature=0.7)
    plan = work.compile(llama, seq_len=64, task="rl", mesh="sp=2")
    summary, scores = work.evaluate(plan, records, **SETTINGS)
    loss = partial(losses.rl_loss, **SETTINGS)
    for name, value in losses.backward(model, records, loss).items():
        assert summary[name] == pytest.approx(value, rel=1e-4), name
    with torch.no_grad():
        expected = [loss(model, record)["loss"].mean().item() for record in records]
    assert [x["loss"] for x in scores] == pytest.approx(expected, rel=1e-4)


def test_adapters_raise_the_answer_with_the_advantage(work, llama):
    good, bad = ({"input_ids": [1, 2, n], "labels": [-100, -100, n]} for n in (8, 9))
    records = [{**good, "advantages": 1}, {**bad, "advantages": -1}]
    plan = work.compile(llama, task="rl", lora_rank=2, dtype="bf16")
    tuned = work.train(plan, records, steps=3, lr=1e-2, merge_lora=True).out
    before, after = (
        [losses.aligned_logprobs(reference.load(folder), r)[2] for r in (good, bad)]
        for folder in (llama, tuned)
    )
    assert after[0] > before[0] + 0.1
    assert after[1] < before[1] - 0.1


@pytest.mark.parametrize("task", ["rl", "distill"])
def test_an_emitted_graph_passes_the_selftest(work, llama, task):
    graph = work.path("model.mlir")
    run("spcc", llama, "-o", graph, task=task, emit="graph")
    alone, sharded = work.compile(llama, task=task), work.compile(graph, mesh="tp=2")
    run("sprun", "selftest", sharded, reference=alone)
