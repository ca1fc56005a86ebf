"""Starting ranks, and what happens when one stops."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness.models import make_llama, make_records
from harness.programs import (
    BIN,
    descendants_of,
    flags,
    is_running,
    own_mpirun,
    read_lines,
    run,
)

RECORDS = make_records([9, 12, 30])
HOST = re.escape(socket.gethostname())


def mpirun(ranks, *words):
    return subprocess.run(
        [*own_mpirun(ranks), BIN / "sprun", *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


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


def mpirun_apart(first, second):
    """Two ranks, each with a command line of its own."""
    return mpirun(1, *first, ":", "-n", "1", BIN / "sprun", *second)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ("lr", r"has --lr 0\.5, and rank 0 on \S+ has --lr 2e-0?5"),
        ("eval_data", r"has --eval-data, and rank 0 on \S+ has no --eval-data"),
        ("data", "has other data in --data than rank 0"),
        ("weights", "has other weights than rank 0"),
        ("plan", "has another plan than rank 0"),
    ],
)
def test_ranks_that_disagree(work, llama, other, named):
    plan, out = work.compile(llama, mesh="sp=2"), work.path("out")
    given = {"data": work.data(RECORDS), "out": out}
    odd = {
        "lr": 0.5,
        "eval_data": given["data"],
        "data": work.data(make_records([9, 12, 30], seed=1)),
        "weights": make_llama(work.path("model"), seed=1),
        "plan": work.compile(llama, mesh="dp=2"),
    }
    changed = {"plan": plan, **given, other: odd[other]}
    result = mpirun_apart(
        ["train", plan, *flags(**given)],
        ["train", changed.pop("plan"), *flags(**changed)],
    )
    assert result.returncode == 2
    assert len(re.findall(rf"rank 1 on {HOST} {named}", result.stderr)) == 1
    assert not out.exists()


def test_ranks_may_keep_their_files_elsewhere(work, llama):
    plan = work.compile(llama, mesh="sp=2")
    copy = shutil.copytree(llama, work.path("model"))
    result = mpirun_apart(
        ["eval", plan, *flags(data=work.data(RECORDS))],
        ["eval", plan, *flags(data=work.data(RECORDS), weights=copy, threads=1)],
    )
    assert result.returncode == 0, result.stderr


def test_slow_writing_at_the_end_is_no_lost_rank(work, llama):
    plan, pipe = work.compile(llama, mesh="dp=2"), work.path("pipe")
    os.mkfifo(pipe)
    options = flags(data=work.data(RECORDS), scores=pipe, timeout=3)
    job = subprocess.Popen([BIN / "sprun", "eval", plan, *options])
    try:
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(10)
        assert len(read_lines(pipe)) == len(RECORDS)
        assert job.wait(120) == 0
    finally:
        job.kill()


def test_what_rank_0_does_alone_fails_once(work, llama):
    options = flags(checkpoint=llama, out=work.path("out"))
    result = mpirun(2, "export", work.compile(llama), *options)
    assert (result.returncode, result.stderr.count("is no checkpoint")) == (2, 1)


def find_rank(job, number):
    mark = f"OMPI_COMM_WORLD_RANK={number}".encode()
    (pid,) = (
        pid
        for pid in descendants_of(job.pid)
        if mark in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    )
    return pid


@pytest.mark.parametrize(
    ("ranks", "threads", "is_pinned"),
    [(2, None, True), (2, 2, False), (4, None, False)],
)
def test_ranks_take_cores_of_their_own(work, llama, ranks, threads, is_pinned):
    cores = set(sorted(os.sched_getaffinity(0))[:2])
    if len(cores) < 2:
        pytest.skip("it takes two cores")
    options = flags(data=work.data(RECORDS), out=work.path("out"), steps=10**9)
    options += flags(threads=threads) if threads else []
    job = subprocess.Popen(
        [BIN / "sprun", "train", work.compile(llama, mesh=f"sp={ranks}"), *options],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    try:
        while not job.stdout.readline().startswith("step"):
            assert job.poll() is None
        taken = [os.sched_getaffinity(find_rank(job, rank)) for rank in range(ranks)]
    finally:
        job.terminate()
        job.communicate(timeout=120)
    wanted = [{core} for core in cores] if is_pinned else [cores] * ranks
    assert sorted(taken, key=min) == sorted(wanted, key=min)


def signal_outside_locks(pid, how):
    """The emulator's GPUs share a lock, which a stopped rank would keep from all."""
    os.kill(pid, how)
    time.sleep(0.1)
    first_byte = rf"\d: POSIX +\w+ +WRITE {pid} \S+ 0 0"
    while re.search(first_byte, Path("/proc/locks").read_text()):
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.01)
        os.kill(pid, how)
        time.sleep(0.1)


def lose_a_rank(command, rank, how):
    """The message of a job with a rank that gets the signal after its first step."""
    job = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    try:
        while not job.stdout.readline().startswith("step"):
            assert job.poll() is None
        processes = descendants_of(job.pid)
        signal_outside_locks(find_rank(job, rank), how)
        _, message = job.communicate(timeout=120)
    finally:
        job.kill()
    assert job.returncode == 1
    assert not any(map(is_running, processes))
    return message


@pytest.mark.parametrize(
    ("target", "mesh", "rank", "how", "said"),
    [
        ("cpu", "sp=2,tp=2", 3, signal.SIGSTOP, "does not answer"),
        ("cpu", "dp=2,sp=2", 0, signal.SIGSTOP, "does not answer"),
        ("cpu", "sp=2,tp=2", 2, signal.SIGKILL, "has died"),
        ("sm_80", "sp=2", 1, signal.SIGSTOP, "does not answer"),
    ],
)
def test_a_lost_rank_is_named(work, target, mesh, rank, how, said):
    model, out = make_llama(work.path("model"), head_dim=8), work.path("out")
    plan = work.compile(model, mesh=mesh, target=target, dtype="bf16")
    emulator = [] if target == "cpu" else [BIN / "sp-emulate"]
    timeout = 600 if how == signal.SIGKILL else 5
    options = flags(data=work.data(RECORDS), out=out, steps=10**9, timeout=timeout)
    command = [*emulator, BIN / "sprun", "train", plan, *options]
    message = lose_a_rank(command, rank, how)
    (error,) = re.findall("sprun: .*error: .*", message)
    assert re.search(
        rf"error: rank {rank} on {HOST} {said}\. This rank .* in the "
        r"(\w+ over [dstp,]+ of|vote on stopping before) \S+ \((micro_batch|update)\)",
        error,
    )
    assert read_lines(out / "metrics.jsonl")[0]["step"] == 1
