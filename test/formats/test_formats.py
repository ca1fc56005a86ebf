"""What an earlier build stored opens in this one, and means the same."""

import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

from harness.programs import read_lines, refused, run

STORED = Path(__file__).parent / "1"
OPTIONS = {"init": "random", "data": STORED / "store", "steps": 4, "lr": 0.05}
# Of the build that wrote the files, with no stop.
LOSSES = pytest.approx([6.376881, 6.217777, 5.778488, 5.789456], rel=1e-4)


def train(plan, out, **options):
    result = run("sprun", "train", plan, out=out, **OPTIONS, **options)
    return result.stdout, [line["loss"] for line in read_lines(out / "metrics.jsonl")]


# The second is for --mesh sp=2 --zero 1 --overlap 2.
@pytest.mark.parametrize("plan", ["job.plan", "sharded.plan"])
def test_the_plan_trains_on_the_store(work, plan):
    assert train(STORED / plan, work.path("out"), global_batch=2)[1] == LOSSES


@pytest.mark.parametrize("is_compiled_again", [False, True])
def test_the_checkpoint_resumes(work, is_compiled_again):
    out = shutil.copytree(STORED / "run", work.path("out"))
    plan = STORED / "job.plan"
    if is_compiled_again:
        plan = work.compile(STORED / "model.json")
    printed, losses = train(plan, out, resume=True)
    assert "step-00000002" in printed
    assert losses == LOSSES


def test_the_checkpoint_exports(work):
    out = work.path("out")
    run("sprun", "export", STORED / "job.plan", checkpoint=STORED / "run", out=out)
    part = STORED / "run/checkpoints/step-00000002/rank-00000.safetensors"
    saved = load_file(part)["weight/model.norm.weight"]
    exported = load_file(out / "model.safetensors")["model.norm.weight"]
    assert exported[: len(saved)].equal(saved)


def test_a_damaged_plan_is_refused_by_name(work):
    whole, plan = (STORED / "job.plan").read_bytes(), work.path("job.plan")
    for place in [*range(40), *range(40, len(whole), 997), len(whole) - 1]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << place % 8
        for damaged in (flipped, whole[:place]):
            plan.write_bytes(damaged)
            assert plan.name in refused("sprun", "inspect", plan)
