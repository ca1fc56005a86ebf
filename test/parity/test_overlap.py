"""Hiding communication changes no result, and halves the predicted waiting."""

import pytest

from harness import families
from harness.programs import refused
from harness.savings import LLAMA_8B, SAVINGS, report_on


@pytest.mark.parametrize(("family", "task"), families.CASES[:3] + families.CASES[-11:])
def test_every_family(work, family, task):
    model = families.make_model(work.path("model"), family, task)
    families.check(work, model, task, overlap=4)


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "tp=2", "micro_batch": 2, "overlap": 4},
        {"mesh": "sp=2", "micro_batch": 2, "overlap": 2},
        {"mesh": "sp=3,tp=2", "seq_len": 66, "overlap": 11},
        {"mesh": "dp=2,tp=2", "zero": 2, "overlap": 3, **SAVINGS["cheap"]},
        {"mesh": "sp=2,tp=2", "zero": 3, "overlap": 4, **SAVINGS["all"]},
    ],
    ids=str,
)
def test_with_other_options(work, llama, options):
    families.check(work, llama, **options)


@pytest.mark.parametrize(
    "job",
    [
        {"mesh": "sp=8", "seq_len": 131072, "zero": 3},
        {"mesh": "tp=8", "seq_len": 16384},
    ],
    ids=str,
)
def test_it_halves_the_predicted_waiting(work, job):
    hidden = report_on(work, LLAMA_8B, device="h100", **job)
    plain = report_on(work, LLAMA_8B, device="h100", overlap=0, **job)
    assert hidden["prediction_without_overlap"] == plain["prediction"]
    waiting = "exposed_communication_seconds"
    assert hidden["prediction"][waiting] <= plain["prediction"][waiting] / 2
    assert hidden["prediction"]["step_seconds"] < plain["prediction"]["step_seconds"]
    sent = [sum(c["bytes"] for c in r["collectives"]) for r in (hidden, plain)]
    assert sent[0] == sent[1]


def test_it_gives_way_to_the_budget(work):
    job = {"mesh": "sp=8", "seq_len": 131072, "zero": 3, "recompute": "cheap"}
    job["target"] = "sm_90"
    hidden = report_on(work, LLAMA_8B, **job)["memory"]
    budget = hidden["device_bytes"] + hidden["reserve_bytes"] - 1
    assert report_on(work, LLAMA_8B, memory=budget, **job)["options"]["overlap"] == 0


def test_too_many_chunks(work, llama):
    message = refused("spcc", llama, "-o", work.path("plan"), seq_len=8, overlap=65)
    assert "--overlap must be at most 64" in message
