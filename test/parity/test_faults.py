"""Kinds of fault that trainers have shipped, each with a small input."""

import math

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import get_scheduler

from harness import reference
from harness.models import make_llama, make_records


def with_labels(record, first):
    """The record with labels from token `first` on."""
    ids = record["input_ids"]
    return {"input_ids": ids, "labels": [-100] * first + ids[first:]}


@pytest.mark.parametrize("mesh", ["dp=1", "dp=2", "dp=2,sp=2"])
def test_the_loss_is_no_mean_of_means(work, llama, mesh):
    one, all_ = make_records([32, 32])
    records = [with_labels(one, 31), all_]
    training = work.train(work.compile(llama, mesh=mesh), records, global_batch=2)
    assert training.metrics[0]["labels"] == 32
    reference.assert_first_step_matches(training, llama, records)


@pytest.mark.parametrize("mesh", ["dp=1", "dp=2"])
def test_the_last_short_step(work, llama, mesh):
    records = make_records([32]) * 5
    training = work.train(work.compile(llama, mesh=mesh), records, global_batch=2, lr=0)
    first, _, last = training.metrics
    assert (first["tokens"], last["tokens"]) == (64, 32)
    assert last["loss"] == pytest.approx(first["loss"], rel=1e-6)
    assert last["grad_norm"] == pytest.approx(first["grad_norm"], rel=1e-6)


def test_a_shard_with_no_labels(work, llama):
    records = [with_labels(make_records([32])[0], 29)]
    training = work.train(work.compile(llama, mesh="sp=4,tp=2"), records)
    reference.assert_first_step_matches(training, llama, records)


def test_a_step_with_no_labels(work, llama):
    records = [with_labels(make_records([20])[0], 20)]
    training = work.train(work.compile(llama, mesh="sp=2"), records, lr=0.1)
    assert (training.metrics[0]["loss"], training.metrics[0]["grad_norm"]) == (0, 0)
    reference.assert_tensors_close(
        training.weights, load_file(llama / "model.safetensors"), 0
    )


def test_one_evaluation_row_on_four_ranks(work, llama):
    records = make_records([20])
    summary, _ = work.evaluate(work.compile(llama, mesh="dp=4"), records)
    expected = reference.mean_loss(reference.load(llama), records)
    assert summary["loss"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("mesh", ["dp=1", "dp=2,sp=2,tp=2"])
def test_scores_follow_the_input(work, llama, mesh):
    records = make_records([5, 30, 11, 21, 8, 32, 14, 19], ignored=0.2)
    plan = work.compile(llama, mesh=mesh, micro_batch=2)
    _, scores = work.evaluate(plan, records)
    model = reference.load(llama)
    assert [score["loss"] for score in scores] == pytest.approx(
        [reference.mean_loss(model, [record]) for record in records], rel=1e-4
    )


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_documents_do_not_see_each_other(work, llama, dtype):
    plan = work.compile(llama, seq_len=160, mesh="sp=4", dtype=dtype)
    kept = make_records([70], seed=9)
    before, after = (
        work.evaluate(plan, make_records([85], seed=seed) + kept)[1] for seed in (1, 2)
    )
    assert before[0] != after[0]
    assert before[1] == after[1]


@pytest.mark.parametrize(("vocabulary", "mesh"), [(67, "tp=4"), (5, "tp=4")])
def test_padding_stays_out_of_the_softmax(work, vocabulary, mesh):
    model = make_llama(work.path("model"), vocab_size=vocabulary)
    records = make_records([32], vocabulary)
    plan = work.compile(model, mesh=mesh)
    reference.assert_first_step_matches(work.train(plan, records), model, records)

    weights = load_file(model / "model.safetensors")
    weights["lm_head.weight"].zero_()
    save_file(weights, model / "model.safetensors")
    training = work.train(plan, records)
    assert training.metrics[0]["loss"] == pytest.approx(math.log(vocabulary), rel=1e-6)
    assert len(training.weights["lm_head.weight"]) == vocabulary


def test_rotary_angles_far_into_a_row(work):
    model = make_llama(
        work.path("model"), num_hidden_layers=1, num_attention_heads=2, head_dim=16
    )
    records = [with_labels(make_records([8192])[0], 8000)]
    training = work.train(work.compile(model, seq_len=8192, mesh="sp=2"), records)
    reference.assert_first_step_matches(training, model, records)


@pytest.mark.parametrize("schedule", ["constant", "linear", "cosine"])
def test_schedules_are_those_of_transformers(work, llama, schedule):
    training = work.train(
        work.compile(llama),
        make_records([8]),
        steps=7,
        lr=0.01,
        schedule=schedule,
        warmup_ratio=0.25,
    )
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.01)
    name = "constant_with_warmup" if schedule == "constant" else schedule
    scheduler = get_scheduler(name, optimizer, 2, 7)
    expected = []
    for _ in range(7):
        expected += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    assert [line["lr"] for line in training.metrics] == pytest.approx(expected)


def test_long_records_are_split_or_truncated_and_counted(work, llama):
    text, chat = make_records([70, 40])
    records = [text, with_labels(chat, 10)]
    training = work.train(work.compile(llama), records, global_batch=4)
    pieces = [{"input_ids": text["input_ids"][at : at + 32]} for at in (0, 32, 64)]
    pieces.append({key: ids[:32] for key, ids in records[1].items()})
    reference.assert_first_step_matches(training, llama, pieces)
    assert "1 long record split" in training.stdout
    assert "1 long record truncated, which drops 8 tokens" in training.stdout
