"""SmolLM2 learns a preference, from text to an export that transformers scores."""

import json
import random

import pytest
import torch

from harness import preferences
from harness.hub import SMOLLM2, fetch
from harness.programs import read_lines, run, write_lines

# The rule: an answer that names an animal is better than one that names a thing.
ANIMALS = """cat dog horse cow sheep goat pig mouse rabbit fox wolf bear lion tiger
    zebra camel monkey deer duck goose eagle owl frog snake whale shark"""
THINGS = """chair table spoon fork lamp clock door brick rope bucket hammer nail shoe
    coat pillow ladder bottle pencil mirror basket candle wheel kettle sofa drum key"""
PLACES = ["yard", "barn", "street", "garden", "picture", "field"]


def make_pairs(words, count, seed):
    choose = random.Random(seed).choice
    return [
        {
            "prompt": f"What is in the {choose(PLACES)}?",
            "chosen": f" A {choose(ANIMALS.split()[words])}.",
            "rejected": f" A {choose(THINGS.split()[words])}.",
        }
        for _ in range(count)
    ]


def test_held_out_words_are_ranked_as_transformers_ranks_them(tmp_path):
    fetch(SMOLLM2)
    write_lines(tmp_path / "train.jsonl", make_pairs(slice(18), 240, seed=0))
    write_lines(tmp_path / "test.jsonl", make_pairs(slice(18, None), 60, seed=1))
    job = {
        "model": SMOLLM2,
        "task": "reward",
        "seq_len": 192,
        "plan": "job.plan",
        "inputs": ["train.jsonl"],
        "data": "tokens",
        "eval_data": "held-out.jsonl",
        "out": "tuned",
        "lr": 1e-4,
    }
    config = tmp_path / "job.json"
    config.write_text(json.dumps(job))
    held_out = run("spdata", tmp_path / "test.jsonl", "-o", "-", config=config).stdout
    (tmp_path / "held-out.jsonl").write_text(held_out)
    run("spdata", config=config)
    run("spcc", config=config)
    run("sprun", "train", config=config)
    (last,) = read_lines(tmp_path / "tuned/eval.jsonl")
    assert last["pairs"] == 60
    assert last["accuracy"] > 0.9

    # In f32, so that the scores can be compared closely.
    exact = tmp_path / "exact.plan"
    run("spcc", SMOLLM2, "-o", exact, task="reward", seq_len=192, dtype="f32")
    files = {"data": tmp_path / "held-out.jsonl", "scores": tmp_path / "scores.jsonl"}
    run("sprun", "eval", exact, weights=tmp_path / "tuned", **files)
    model = preferences.load_scorer(tmp_path / "tuned")
    groups, scores = (read_lines(file)[:12] for file in files.values())
    for group, score in zip(groups, scores, strict=True):
        with torch.no_grad():
            expected = [x.item() for x in preferences.score_answers(model, group)]
        assert score["rewards"] == pytest.approx(expected, abs=1e-3)
