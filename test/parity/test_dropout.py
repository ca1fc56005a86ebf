"""Dropout, against transformers with the very same masks."""

import math

import numpy as np
import pytest
import torch

from harness import families, reference
from harness.dropout import use_sprun_masks
from harness.families import load, make_data, make_model

GPT2 = {"attn_pdrop": 0.3, "resid_pdrop": 0.2, "embd_pdrop": 0.1}
BERT = {"hidden_dropout_prob": 0.2, "attention_probs_dropout_prob": 0.3}


@pytest.mark.parametrize(
    ("family", "task", "config", "mesh"),
    [
        ("gpt2", "lm", GPT2, "sp=2,tp=2"),
        ("bert", "mlm", BERT, "tp=2"),
        ("bert", "classify", {**BERT, "classifier_dropout": 0.4}, "sp=2"),
        ("qwen2", "lm", {"attention_dropout": 0.25}, "sp=3"),
    ],
)
def test_loss_and_every_gradient(work, monkeypatch, family, task, config, mesh):
    folder = make_model(work.path("model"), family, task, **config)
    records = make_data(task, [45])
    plan = work.compile(folder, seq_len=48, task=task, mesh=mesh)
    training = work.train(plan, records, seed=7)
    model = load(folder, task, attn_implementation="eager").train()
    use_sprun_masks(monkeypatch, seed=7)
    families.assert_step_matches(training, model, task, records)


def test_every_mesh_has_the_same_masks(work):
    folder = make_model(work.path("model"), "gpt2", **GPT2)
    first, *others = (
        work.train(
            work.compile(folder, seq_len=48, mesh=mesh, micro_batch=rows),
            make_data("lm"),
            global_batch=4,
        )
        for mesh, rows in [("dp=1", 1), ("dp=2,sp=3", 1), ("tp=4", 2)]
    )
    for other in others:
        reference.assert_tensors_close(other.gradients, first.gradients, 1e-4)


def test_masks_change_with_the_epoch_and_evaluation_has_none(work):
    folder = make_model(work.path("model"), "gpt2", **GPT2)
    plan, records = work.compile(folder, seq_len=48), make_data("lm", [45])
    data = work.data(records)
    training = work.train(plan, records, lr=0, epochs=3, eval_data=data)
    losses = [line["loss"] for line in training.metrics]
    expected = reference.mean_loss(load(folder), records)
    assert min(np.diff(sorted([*losses, expected]))) > 1e-4
    assert work.evaluate(plan, records)[0]["loss"] == pytest.approx(expected, rel=1e-5)


def test_preferences_have_none(work):
    folder = make_model(work.path("model"), "gpt2", **GPT2)
    training = families.check(work, folder, "dpo")
    assert training.metrics[0]["loss"] == pytest.approx(math.log(2), abs=1e-6)


def test_the_entries_of_a_mask_are_unrelated(monkeypatch):
    use_sprun_masks(monkeypatch, seed=0)
    kept = torch.nn.functional.dropout(torch.ones(1, 2, 512, 512), 0.25)[0] > 0
    centred = (kept.double() - 0.75) / math.sqrt(0.75 * 0.25)
    square = centred[0]
    products = [
        square,
        square * centred[1],
        square * square.T * (1 - torch.eye(512)),
        square[1:] * square[:-1],
        square[:, 1:] * square[:, :-1],
        square[1:, 1:] * square[1:, :-1] * square[:-1, 1:] * square[:-1, :-1],
    ]
    # Five standard errors.
    assert max(abs(float(x.mean())) for x in products) < 5 * math.sqrt(2) / 512
