"""spdata beside closed pipes, a kill, and another spdata."""

import io
import os
import signal
import subprocess
from contextlib import redirect_stderr, redirect_stdout

import pytest

from harness.disk import wait_until
from harness.programs import BIN, descendants_of, is_running
from harness.text import read_store, spdata
from spdata.main import main

LINE = '{"text": "Some words."}\n'


def open_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return io.TextIOWrapper(io.FileIO(writer, "w"), write_through=True)


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_closed_pipe_does_not_cost_the_store(work, model, is_stream):
    data, store = work.path("data.jsonl"), work.path("store")
    data.write_text(10 * LINE + "{}\n")
    held_out = ["-", "--eval-split", "0.5", "--eval-data"] if is_stream else []
    words = [data, "--tokenizer", model, "--workers", 1, "-o", *held_out, store]
    out, err = open_closed_pipe(), open_closed_pipe()
    with out, err, redirect_stdout(out), redirect_stderr(err):
        assert main([*map(str, words), "--show=5", "--skip-bad-records"]) == 0
    assert len(read_store(store)) == (5 if is_stream else 10)


def test_a_run_keeps_others_out_until_it_is_killed(work, model, disk):
    data, folder = work.data([{"text": "Other words."}]), work.path("stores")
    words = ["--tokenizer", model, "-o", folder / "store"]
    command = [*disk.launcher, BIN / "spdata", "-", *words, "--workers=2"]
    first, workers = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0), []
    try:
        first.stdin.write(10_000 * LINE.encode())
        wait_until(lambda: len(descendants_of(first.pid)) == 2)
        workers = descendants_of(first.pid)
        assert "another run is writing" in spdata(data, *words, status=2)[1]
        first.kill()
        wait_until(lambda: not any(map(is_running, [first.pid, *workers])))
    finally:
        first.kill()
        first.communicate()
        for pid in filter(is_running, workers):
            os.kill(pid, signal.SIGKILL)
    spdata(data, *words)
    assert [path.name for path in folder.iterdir()] == ["store"]
