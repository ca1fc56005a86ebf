"""sptrack, on a local store and offline; and the progress line on a terminal."""

import json
import os
import pty
import subprocess
import time

import pytest

from harness.models import make_records
from harness.programs import BIN, flags

RECORDS = make_records([32] * 4)
READ_MLFLOW = """
import json, mlflow
client = mlflow.MlflowClient()
(run,) = client.search_runs([client.get_experiment_by_name("demo").experiment_id])
history = {
    key: [[x.step, x.value] for x in client.get_metric_history(run.info.run_id, key)]
    for key in ("train/loss", "eval/loss")
}
print(json.dumps([run.info.status, run.data.params, history]))
"""
READ_WANDB = """
import glob, json
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.internal.datastore import DataStore
store, rows = DataStore(), []
store.open_for_scan(*glob.glob("wandb/offline-run-*/*.wandb"))
while data := store.scan_data():
    if items := Record.FromString(data).history.item:
        rows.append({x.key or x.nested_key[0]: json.loads(x.value_json) for x in items})
print(json.dumps(rows))
"""


@pytest.fixture
def python(work):
    """Starts the Python that has the clients, with every use of a network off."""
    if "SPCC_TRACKERS" not in os.environ:
        pytest.skip("the clients are in an environment that tools/dev test makes")
    environment = os.environ | {
        "HOME": str(work.folder),
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_TRACKING_URI": (work.folder / "mlruns").as_uri(),
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    program = f"{os.environ['SPCC_TRACKERS']}/bin/python"
    started = []

    def start(*words):
        options = {"env": environment, "cwd": work.folder, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen([program, *words], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def finish(process):
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return printed


def test_mlflow_follows_a_run_through_a_resume(work, llama, python):
    plan = work.compile(llama)
    options = {"steps": 6, "eval_data": work.data(RECORDS), "eval_every": 3}
    training = work.train(plan, RECORDS, stop_after=2, **options)
    command = [BIN / "sptrack", training.out, "--to", "mlflow", "--project", "demo"]
    finish(python(*command, "--once"))
    follower = python(*command)
    work.resume(training, plan, RECORDS, stop_after=4, **options)
    state, deadline = training.out / "sptrack-mlflow.json", time.monotonic() + 60
    while json.loads(state.read_text())["sent"]["train"] < 4:
        assert follower.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)
    work.resume(training, plan, RECORDS, **options)
    finish(follower)

    status, parameters, history = json.loads(finish(python("-c", READ_MLFLOW)))
    assert status == "FINISHED"
    assert (parameters["model"], parameters["seq-len"]) == (str(llama), "32")
    assert history["train/loss"] == [[x["step"], x["loss"]] for x in training.metrics]
    assert [step for step, _ in history["eval/loss"]] == [3, 6]


def test_wandb_gets_every_step(work, llama, python):
    training = work.train(work.compile(llama), RECORDS)
    finish(python(BIN / "sptrack", training.out, "--to", "wandb"))
    rows = json.loads(finish(python("-c", READ_WANDB)))
    assert [(row["step"], row["train/loss"]) for row in rows] == [
        (step["step"], step["loss"]) for step in training.metrics
    ]


@pytest.mark.parametrize("mesh", ["dp=1", "sp=2"])
def test_progress_is_one_line_on_a_terminal(work, llama, mesh):
    plan = work.compile(llama, mesh=mesh)
    assert "\033" not in work.train(plan, RECORDS).stdout
    screen, terminal = pty.openpty()
    words = flags(data=work.data(RECORDS), out=work.path("out"))
    subprocess.run([BIN / "sprun", "train", plan, *words], stdout=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode().split("\r\n")
    os.close(screen)
    os.close(terminal)
    (progress,) = [line for line in shown if "tokens/s" in line]
    assert progress.count("\rstep") == 4
    assert shown[-2].startswith("wrote")
