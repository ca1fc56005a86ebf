"""An engine's socket, and what is left when one side dies."""

import os
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import spcc
from harness.programs import BIN, ROOT, flags, is_running, own_mpirun, refused
from harness.serving import await_end, list_engine_processes, start
from harness.trees import make_rollouts

RECORDS = make_rollouts(10, [5, 9, 3])
MESHES = ["dp=1", "dp=2"]
# It forks a child that outlives it, as a data loader's worker may.
CLIENT = """if True:
    import os, signal, sys, spcc
    sprun, plan, state = sys.argv[1:]
    engine = spcc.Engine(plan, sprun=sprun, threads=1)
    if not (child := os.fork()):
        signal.pause()
    print(child, flush=True)
    while state == "busy":
        engine.forward_backward([{"input_ids": [1] * 32}] * 20000)
    signal.pause()
"""


@pytest.fixture
def socket():
    """pytest's own folders are too deep for a socket's path."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "engine.sock"


@contextmanager
def serving(plan, socket, launcher=(), **options):
    words = flags(socket=socket, threads=1, **options)
    with subprocess.Popen(
        [*launcher, BIN / "sprun", "serve", plan, *words],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            assert "serving" in server.stdout.readline()
            yield server
        finally:
            server.kill()


@pytest.mark.parametrize("mesh", MESHES)
def test_closing_leaves_no_process_and_no_message(work, llama, mesh, capsys):
    plan = work.compile(llama, mesh=mesh)
    with start(plan) as engine:
        processes = list_engine_processes(plan)
        engine.forward_backward(RECORDS)
    assert processes and not any(map(is_running, processes))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("mesh", "victim"), [("dp=1", 0), ("dp=2", 0), ("dp=2", -1)])
def test_a_killed_engine_is_an_exception(work, llama, mesh, victim):
    plan = work.compile(llama, mesh=mesh)
    with start(plan) as engine:
        processes = list_engine_processes(plan)
        os.kill(processes[victim], signal.SIGKILL)
        await_end(processes)
        with pytest.raises(spcc.EngineError, match=r"the engine (was|has) ended"):
            engine.forward_backward(RECORDS)
        assert engine.closed


@pytest.mark.parametrize("state", ["idle", "busy"])
@pytest.mark.parametrize("mesh", MESHES)
def test_a_killed_client_ends_its_engine(work, llama, mesh, state):
    plan = work.compile(llama, mesh=mesh)
    with subprocess.Popen(
        [sys.executable, "-c", CLIENT, BIN / "sprun", plan, state],
        env={**os.environ, "PYTHONPATH": str(ROOT / "tools/python")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as client:
        child = int(client.stdout.readline())
        try:
            processes = set(list_engine_processes(plan, client.pid)) - {child}
            time.sleep(1 if state == "busy" else 0)
            client.kill()
            await_end(processes)
        finally:
            os.kill(child, signal.SIGKILL)
        said = client.stderr.read()
    assert processes and said.count("error: the client has gone") == 1


def test_attaching_to_ranks_that_idle_past_their_timeout(work, llama, socket):
    plan = work.compile(llama, mesh="sp=2")
    with serving(plan, socket, own_mpirun(2), timeout=2) as server:
        assert stat.S_IMODE(socket.stat().st_mode) == 0o600
        with spcc.Engine.attach(socket) as engine:
            time.sleep(3)
            engine.forward_backward(RECORDS)
            assert engine.optim_step()["labels"] == 17
            with pytest.raises(spcc.EngineError, match="takes one client"):
                spcc.Engine.attach(socket, timeout=0)
        assert server.wait(60) == 0
    assert not socket.exists()


def test_only_a_dead_engines_socket_is_replaced(work, llama, socket):
    plan = work.compile(llama)
    assert "is no socket" in refused("sprun", "serve", plan, socket=plan)
    assert "107 bytes" in refused("sprun", "serve", plan, socket="/" + "a" * 200)
    with serving(plan, socket) as server:
        assert "is listening" in refused("sprun", "serve", plan, socket=socket)
        assert server.poll() is None
    assert socket.exists()
    with serving(plan, socket) as server, spcc.Engine.attach(socket) as engine:
        server.kill()
        server.wait()
        with pytest.raises(spcc.EngineError, match="has ended"):
            engine.forward(RECORDS)


def test_the_engine_has_no_network_socket(work, llama, socket):
    with serving(work.compile(llama), socket) as server:
        links = map(os.readlink, Path(f"/proc/{server.pid}/fd").iterdir())
        (inode,) = (link[8:-1] for link in links if link.startswith("socket:"))
        assert f" {inode} {socket}\n" in Path("/proc/net/unix").read_text()
