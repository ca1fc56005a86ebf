"""The hub's BERT, RoBERTa and GPT-2, as they are."""

import pytest
import torch
from transformers import AutoTokenizer

from harness import families
from harness.hub import fetch
from harness.programs import ROOT


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("google-bert/bert-base-uncased", "mlm"),
        pytest.param("FacebookAI/roberta-base", "mlm", marks=pytest.mark.long),
        ("openai-community/gpt2", "lm"),
    ],
)
def test_evaluation_agrees_and_training_lowers_the_loss(work, name, task):
    fetch(name)
    tokenizer = AutoTokenizer.from_pretrained(name)
    paragraphs = (ROOT / "LICENSE").read_text().split("\n\n")[4:8]
    records = [
        {"input_ids": tokenizer(" ".join(p.split())).input_ids[:32]} for p in paragraphs
    ]
    for record in records if task == "mlm" else []:
        ids = record["input_ids"]
        record["labels"] = [x if i % 4 == 2 else -100 for i, x in enumerate(ids)]
        ids[2::4] = [tokenizer.mask_token_id] * len(ids[2::4])

    def reference_loss(model):
        with torch.no_grad():
            return families.compute_loss(model, task, records).item()

    start = reference_loss(families.CLASSES[task].from_pretrained(name))
    plan = work.compile(name, seq_len=128, task=task, mesh="tp=2")
    assert work.evaluate(plan, records)[0]["loss"] == pytest.approx(start, abs=1e-3)

    training = work.train(plan, records, steps=4, lr=5e-5, schedule="constant")
    assert training.metrics[-1]["loss"] < training.metrics[0]["loss"]
    assert reference_loss(families.load(training.out, task)) < 0.9 * start
