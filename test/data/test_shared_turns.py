"""When a run shares prefixes, and what `sprun inspect` draws of them."""

import json

import pytest

from harness.programs import read_lines, run
from harness.resuming import Run
from harness.trees import make_rollouts

from .imitations import assistant, chat, user

CHATS = [
    chat(*(turn for n in range(3) for turn in (user(f"{topic}{n}"), assistant("Yes"))))
    for topic in "abcdefgh"
]


@pytest.fixture
def job(work, model, store):
    """A run on a store whose chats have their turns apart."""
    job = Run(work, work.compile(model, 128), [])
    job.options["data"] = store(CHATS, "--turns", "each")
    return job


def count_saved(job):
    steps = read_lines(job.out / "metrics.jsonl")
    return sum(step["tokens"] - step["computed_tokens"] for step in steps)


def test_only_a_store_with_turns_apart_shares_by_default(job, store):
    assert "shared prefixes save" in job.train().stdout
    assert count_saved(job) > 0
    whole = job.result
    job.anew().train(stop_after=1)
    job.train(resume=True)
    assert job.result == whole
    job.anew().train(data=store(CHATS))
    assert count_saved(job) == 0


def test_a_run_from_before_sharing_resumes_with_its_own_order(job):
    off = {"share-prefixes=false": True}
    job.train(**off)
    expected = job.result
    job.anew().train(stop_after=2, **off)
    # A release that cannot share records no such setting.
    record = json.loads((job.out / "run.json").read_text())
    del record["settings"]["--share-prefixes"]
    (job.out / "run.json").write_text(json.dumps(record))
    assert "--share-prefixes" in job.refuse(resume=True, share_prefixes=True)
    job.train(resume=True)
    assert job.result == expected


def test_inspect_draws_the_tree(work, llama):
    plan, data = work.compile(llama, seq_len=8), work.data(make_rollouts(3, [2, 2]))
    said = run("sprun", "inspect", plan, data=data, share_prefixes=True).stdout
    assert "has 7 of 8 tokens, from 2 records; shared prefixes save 3 tokens" in said
    assert [line[1:-1:2] for line in said.splitlines() if line.startswith("│")] == [
        "▒·······",
        "▒▒······",
        "▒▒▒·····",
        "▒▒▒▒····",
        "▒▒▒▒▒···",
        "▒▒···▒··",
        "▒▒···▒▒·",
        "········",
    ]
