"""Preferences and masks are the same records in a store, a stream and a file."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from harness import masks
from harness.models import make_records
from harness.preferences import make_groups
from harness.programs import refused, run

MASKED = [
    *masks.make_families(17),
    {**make_records([5])[0], "causal": False},
    *make_records([9, 4], ignored=0.3),
]
GROUPS = make_groups([(9, 12, 11), (1, 3, 1), (8, 2, 6, 3, 4), (40, 4, 5)])
KEY = "startend_row_indices"


@pytest.mark.parametrize(
    ("task", "records"), [("lm", MASKED), ("reward", GROUPS + make_groups([(0, 2, 3)]))]
)
def test_every_source_gives_the_same_scores(work, model, store, encode, task, records):
    plan = work.compile(model, task=task, mesh="sp=2")

    def scores(data, **options):
        file = work.path("scores.jsonl")
        run("sprun", "eval", plan, data=data, scores=file, **options)
        return file.read_text()

    expected = scores(work.data(records))
    assert expected.count("\n") == len(records)
    assert scores(store(records, "--task", task)) == expected
    stream = work.data(encode(records, "--task", task)).read_text()
    assert scores("-", stdin=stream) == expected


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        ({KEY: [[2], [3]]}, f"{KEY}[1] is [3], and a bound must be from 0 to 2"),
        ({KEY: [[2]]}, f"has 2 input_ids, and {KEY} for 1"),
        ({KEY: [[2], [1, 2]]}, f"{KEY}[1] has 2 bounds"),
        ({KEY: [[2], [2]], "causal": False}, f"{KEY}[0] has 1 bounds"),
        ({"causal": "maybe"}, "causal must be true or false"),
    ],
)
def test_spdata_refuses_a_bad_mask(refusal, extra, named):
    message = refusal([{"input_ids": [1, 2]}, {"input_ids": [1, 2], **extra}])
    assert ":2: " in message
    assert named in message


@pytest.mark.parametrize(
    ("task", "records", "tensor"),
    [("dpo", GROUPS, "answer_lengths"), ("lm", MASKED, "causal")],
)
def test_a_damaged_store(work, model, store, task, records, tensor):
    shard = store(records, "--task", task) / "shard-00000.safetensors"
    tensors = load_file(shard)
    save_file({**tensors, tensor: np.zeros_like(tensors[tensor])}, shard)
    message = refused(
        "sprun", "eval", work.compile(model, task=task), data=shard.parent
    )
    assert "is damaged: its record 1 is malformed" in message


def test_a_store_of_another_task(work, model, store):
    plan = work.compile(model, task="reward")
    assert 'holds "lm" records' in refused("sprun", "eval", plan, data=store(MASKED))


@pytest.mark.parametrize("is_eos", [False, True])
def test_a_reward_model_takes_the_stores_pad_token(
    work, model, tokenizer, store, is_eos
):
    pad = tokenizer.eos_token if is_eos else tokenizer.bos_token
    pair = {"prompt": "a", "chosen": " b", "rejected": " c"}
    data, out = store([pair], "--task", "reward", "--pad-token", pad), work.path("out")
    run("sprun", "train", work.compile(model, task="reward"), data=data, out=out)
    exported = json.loads((out / "config.json").read_text())["pad_token_id"]
    assert exported == (None if is_eos else tokenizer.bos_token_id)
