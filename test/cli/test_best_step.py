"""--keep-best, --patience, and what counts in epochs."""

import json
import re

import pytest

from harness.models import make_records
from harness.programs import read_lines, refused, run

# Each fills a row. The loss on other records falls at first, and then rises.
RECORDS = make_records([32] * 4, vocabulary=20)
HELD_OUT = make_records([32] * 2, vocabulary=20, seed=1)


@pytest.fixture
def job(work):
    options = {"eval_data": work.data(HELD_OUT), "eval_every": 2}
    return options | {
        "steps": 40,
        "lr": 1e-2,
        "schedule": "constant",
        "keep_best": True,
    }


def list_losses(training):
    return {x["step"]: x["loss"] for x in read_lines(training.out / "eval.jsonl")}


@pytest.mark.parametrize("mesh", ["dp=1", "sp=2"])
def test_the_best_step_is_exported_after_an_early_stop(work, llama, job, mesh):
    plan = work.compile(llama, mesh=mesh)
    job |= {"patience": 3, "save_every": 1, "keep_checkpoints": 1}
    whole = work.train(plan, RECORDS, **job)
    losses = list_losses(whole)
    best = min(losses, key=losses.get)
    assert 2 < best == whole.metrics[-1]["step"] - 6 < 34
    assert json.loads((whole.out / "run.json").read_text())["best_step"] == best
    assert len(list((whole.out / "checkpoints").iterdir())) == 2
    exported = work.evaluate(plan, HELD_OUT, weights=whole.out)[0]["loss"]
    assert exported == pytest.approx(losses[best], rel=1e-6)
    assert "holds the whole run" in work.resume(whole, plan, RECORDS, **job).stdout
    said = run("sprun", "export", plan, checkpoint=whole.out, out=work.path("last"))
    assert re.search(f"least evaluation loss is .*step-0*{best}'s", said.stderr)

    parts = work.train(plan, RECORDS, stop_after=best - 1, **job)
    work.resume(parts, plan, RECORDS, stop_after=best + 3, **job)
    work.resume(parts, plan, RECORDS, **job)
    assert list_losses(parts) == losses
    assert all(x.equal(parts.weights[name]) for name, x in whole.weights.items())


def test_epochs(work, llama):
    options = {"eval_data": work.data(HELD_OUT), "eval_every": "epoch"}
    options |= {"save_every": "epoch", "keep_checkpoints": 5}
    training = work.train(work.compile(llama), RECORDS, epochs=2.3, **options)
    assert [x["epoch"] for x in training.metrics] == [n / 4 for n in range(1, 11)]
    assert list(list_losses(training)) == [4, 8, 10]
    saved = sorted((training.out / "checkpoints").iterdir())
    assert [int(path.name.removeprefix("step-")) for path in saved] == [4, 8, 10]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"keep_best": True}, "--keep-best needs --eval-data and --eval-every"),
        ({"patience": 2}, "--patience needs --eval-data and --eval-every"),
        ({"eval_every": "5m"}, "must be a number of steps, or epoch"),
        ({"epochs": 0}, "--epochs: must be above 0"),
        ({"epochs": 0.5, "streaming": True, "window": 2}, "no fraction of an epoch"),
        ({"schedule": "wsd"}, "wsd needs --decay-steps"),
        ({"decay_steps": 2}, "--decay-steps is for --schedule wsd"),
        ({"schedule": "wsd", "decay_steps": 3, "warmup": 2}, "has only 2 steps after"),
        ({"adam_beta2": 1}, "--adam-beta2: must be below 1"),
        ({"adam_epsilon": 0}, "--adam-epsilon: must be above 0"),
    ],
)
def test_refusals(work, llama, options, said):
    # A stream that fits in one window is read whole.
    copies = 100 if "streaming" in options else 1
    options = {"data": work.data(RECORDS * copies), "out": work.path("out")} | options
    assert said in refused("sprun", "train", work.compile(llama), **options)
