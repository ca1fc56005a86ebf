"""--config."""

import json
import shutil

import pytest

from harness.models import make_records
from harness.programs import read_lines, refused, run, write_lines

JOB = {
    "model": "modèle",
    "plan": "job.plan",
    "data": "train.jsonl",
    "eval_data": "held out.jsonl",
    "out": "tuned",
    "seq_len": 32,
    "mesh": {"sp": 2},
    "micro-batch": 2,
    "steps": 4,
    "eval_every": 3,
    "lr": 0.01,
    "warmup": None,
}


@pytest.fixture
def job(tmp_path, llama):
    """Writes the job file, with some keys changed, and returns its path."""
    shutil.copytree(llama, tmp_path / JOB["model"])
    write_lines(tmp_path / JOB["data"], make_records([20, 30, 7]))
    write_lines(tmp_path / JOB["eval_data"], make_records([11, 12], seed=1))

    def write(**changes):
        text = json.dumps({**JOB, **changes}, indent=2, ensure_ascii=False)
        (tmp_path / "job.json").write_text(text, "utf-8-sig", newline="\r\n")
        return tmp_path / "job.json"

    return write


def test_one_file_serves_every_command(job, tmp_path):
    run("spcc", config=job(), cwd="/")
    run("sprun", "train", config=job(), steps=5, cwd="/")
    assert len(read_lines(tmp_path / "tuned/metrics.jsonl")) == 5
    during = read_lines(tmp_path / "tuned/eval.jsonl")
    assert [line["step"] for line in during] == [3, 5]

    after = json.loads(run("sprun", "eval", config=job(), cwd="/").stdout)
    assert after["tokens"] == 23
    assert after["loss"] == during[-1]["loss"]
    assert "dp=1,sp=2,tp=1" in run("sprun", "inspect", config=job()).stdout


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (
            {"weight_dekay": 0.1},
            "unknown key 'weight_dekay'. Did you mean 'weight_decay'?",
        ),
        ({"steps": "many"}, "job.json: steps: must be a whole number"),
        ({"out": 3}, "job.json: out: must be a path"),
        ({"seq-len": 64}, "given twice"),
    ],
)
def test_every_command_checks_every_key(job, changes, named):
    assert named in refused("spcc", config=job(**changes))
    assert named in refused("sprun", "train", config=job(**changes))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"seq_len": 64}, "seq_len is 64"),
        ({"mesh": "tp=2"}, "mesh is dp=1,sp=1,tp=2"),
        ({"dtype": "f32"}, "dtype is f32"),
    ],
)
def test_a_job_file_that_disagrees_with_the_plan(job, changes, named):
    run("spcc", config=job())
    message = refused("sprun", "train", config=job(**changes))
    assert named in message
    assert "was compiled with" in message


def test_a_model_that_changed_after_compiling(job, tmp_path):
    run("spcc", config=job())
    path = tmp_path / JOB["model"] / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "rms_norm_eps": 0.5}))
    assert "rms_norm_eps" in refused("sprun", "train", config=job(), init="random")


def test_a_dry_run_writes_nothing(job, tmp_path):
    run("spcc", config=job(mesh="dp=512"))
    result = run("sprun", "train", config=job(mesh="dp=512"), dry_run=True)
    assert "4 steps of 1,024 rows" in result.stdout
    assert not (tmp_path / "tuned").exists()
