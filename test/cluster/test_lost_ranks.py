"""A rank that dies, stops or is cut off ends the job, and is named."""

import json
import re
import signal
from contextlib import suppress

import pytest

from cluster.hosts import LOGIN, NODES, wait_until
from cluster.launchers import ENDLESS, RECORDS, Mpirun
from harness.resuming import Run

TIMEOUT = 10
# For the roll call, and an abort that cannot reach the launcher.
SOON = TIMEOUT + 30
MESHES = {2: "sp=2", 4: "dp=2,sp=2"}
PLACE = r"in the (all_\w+ over \S+ of|vote on stopping before) \S+"


def start(work, llama, launcher, ranks):
    plan = work.compile(llama, mesh=MESHES[ranks])
    job = Run(work, plan, RECORDS, timeout=TIMEOUT, **ENDLESS)
    return job, launcher.start_training(job, ranks)


def assert_ranks_end(hosts, command):
    wait_until(lambda: not hosts.ranks(), lambda: (hosts.ranks(), command.output), SOON)


def assert_names(output, lost):
    """Those ranks alone, and not the ones that were waiting for them."""
    messages = re.findall(r"^sprun: .*error: (.*)", output, re.MULTILINE)
    assert len(messages) == 1, output
    names = ", ".join(f"rank {process.rank} on {process.host}" for process in lost)
    assert re.match(f"{names} (does not answer|do not answer|has died)", messages[0])
    assert re.search(PLACE, messages[0])


@pytest.mark.parametrize(("ranks", "rank"), [(2, 0), (2, 1), (4, 3)])
@pytest.mark.parametrize("name", ["SIGKILL", "SIGSTOP"])
def test_a_dead_or_stopped_rank(work, llama, hosts, launcher, name, ranks, rank):
    _, command = start(work, llama, launcher, ranks)
    lost = hosts.ranks()[rank]
    lost.send_signal(signal.Signals[name])
    assert_ranks_end(hosts, command)
    assert command.wait() in (1, 128 + signal.SIGKILL), command.output
    launcher.assert_leaves_nothing()
    assert_names(command.output, [lost])


@pytest.mark.parametrize(("ranks", "host"), [(2, NODES[0]), (4, NODES[1])])
def test_a_host_that_is_cut_off(work, llama, hosts, launcher, ranks, host):
    _, command = start(work, llama, launcher, ranks)
    lost = [rank for _, rank in sorted(hosts.ranks().items()) if rank.host == host]
    hosts.cut_off(host)
    assert_ranks_end(hosts, command)
    if isinstance(launcher, Mpirun):
        # mpirun and its daemon wait for each other until TCP gives up.
        for each in (LOGIN, *NODES):
            hosts.run("sh", "-c", "echo 3 >/proc/sys/net/ipv4/tcp_retries2", host=each)
    assert command.wait() == 1, command.output
    assert_names(command.output, lost)
    if not isinstance(launcher, Mpirun):
        # slurmstepd stays until it has told the controller.
        hosts.reconnect(host)
    launcher.assert_leaves_nothing()


def test_a_host_whose_processes_all_die(work, llama, hosts, launcher):
    job, command = start(work, llama, launcher, 2)
    doomed = [process for process in hosts.processes() if process.host == NODES[1]]
    # All are stopped first, so that none sees another die.
    for sent in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            with suppress(ProcessLookupError):
                process.send_signal(sent)
    assert_ranks_end(hosts, command)
    status = command.wait()
    launcher.assert_leaves_nothing()
    assert NODES[1] in command.output
    assert not json.loads((job.out / "run.json").read_text())["finished"]
    if status == 0 and isinstance(launcher, Mpirun):
        pytest.xfail("Open MPI 5.0's mpirun can exit 0 when it loses a daemon")
    assert status != 0
