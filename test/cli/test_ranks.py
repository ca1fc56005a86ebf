"""Starting ranks, and what happens when one stops."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.models import make_llama, make_records
from harness.programs import BIN, flags, own_mpirun, read_lines, run

RECORDS = make_records([9, 12, 30])


def mpirun(ranks, *words):
    return subprocess.run(
        [*own_mpirun(ranks), BIN / "sprun", *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


def children_of(pid):
    return [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def test_under_the_users_own_mpirun(work, llama):
    plan, data = work.compile(llama, mesh="sp=2"), work.data(RECORDS)
    result = mpirun(2, "eval", plan, "--data", data)
    assert result.stdout == run("sprun", "eval", plan, data=data).stdout


@pytest.mark.parametrize(
    ("ranks", "named"), [(3, "is for 2 ranks, but 3 were started"), (2, "is 99")]
)
def test_an_error_is_printed_once(work, llama, ranks, named):
    plan, data = work.compile(llama, mesh="sp=2"), work.data([{"input_ids": [99]}])
    result = mpirun(ranks, "eval", plan, "--data", data)
    assert result.returncode == 2
    assert result.stderr.count(named) == 1


def test_standard_input_reaches_every_rank(work, llama):
    plan, data = work.compile(llama, mesh="dp=2,sp=2"), work.data(RECORDS)
    piped = run("sprun", "eval", plan, data="-", stdin=data.read_text())
    assert piped.stdout == run("sprun", "eval", plan, data=data).stdout


def stop_a_rank(command, delay):
    """The message of a job whose last rank stops that long after its first step."""
    job = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    try:
        while not job.stdout.readline().startswith("step"):
            assert job.poll() is None
        time.sleep(delay)
        (launcher,) = children_of(job.pid)
        os.kill(children_of(launcher)[-1], signal.SIGSTOP)
        _, message = job.communicate(timeout=120)
    finally:
        job.kill()
    assert job.returncode == 1
    return message


@pytest.mark.parametrize(
    ("target", "peer"), [("cpu", r"rank \d"), ("sm_80", "the other ranks")]
)
def test_a_stopped_rank_ends_the_job(work, target, peer):
    model, out = make_llama(work.path("model"), head_dim=8), work.path("out")
    plan = work.compile(model, mesh="sp=2", target=target, dtype="bf16")
    emulator = [] if target == "cpu" else [BIN / "sp-emulate"]
    options = flags(data=work.data(RECORDS), out=out, steps=10**9, timeout=3)
    command = [*emulator, BIN / "sprun", "train", plan, "--overwrite", *options]
    # The stop may also fall between passes, where no collective is waiting.
    for attempt in range(1, 20):
        message = stop_a_rank(command, 0.007 * attempt)
        if "waited 3 s (--timeout) for the other ranks in the start of" not in message:
            break
    assert re.search(
        rf"waited 3 s \(--timeout\) for {peer} in the all_\w+ over sp", message
    )
    assert read_lines(out / "metrics.jsonl")[0]["step"] == 1
