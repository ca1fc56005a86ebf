"""Starts sprun on both nodes, as a user would from the login host."""

import math
import re

from cluster.hosts import HERE, NODES, wait_until
from harness.families import make_data
from harness.programs import BIN, ROOT, flags
from harness.resuming import LENGTHS

RECORDS = make_data("lm", LENGTHS)
ENDLESS = {"schedule": "constant", "steps": 10**8, "lr": 1e-4}
MPIRUN = [
    re.search(
        r"MPIEXEC_EXECUTABLE:\w+=(.*)", (ROOT / "build/CMakeCache.txt").read_text()
    )[1],
    *("--allow-run-as-root", "--bind-to", "none"),
]


def share(ranks):
    return math.ceil(ranks / len(NODES))


class Launcher:
    def __init__(self, hosts):
        self.hosts = hosts
        self.daemons = {process.pid for process in hosts.processes()}

    def start(self, job, ranks=2, **options):
        """Trains a harness.resuming.Run."""
        words = flags(**{**job.options, "out": job.out, **options})
        return self.hosts.start(
            *self.words(ranks), BIN / "sprun", "train", job.plan, *words
        )

    def start_training(self, job, ranks=2, **options):
        """Returns once it has taken steps."""
        command = self.start(job, ranks, **options)
        wait_until(
            lambda: job.count_steps() > 1 or not command.is_running(),
            lambda: command.output,
        )
        assert command.is_running(), command.output
        return command

    def leftovers(self):
        return [p for p in self.hosts.processes() if p.pid not in self.daemons]

    def assert_leaves_nothing(self):
        wait_until(lambda: not self.leftovers(), self.leftovers)


class Mpirun(Launcher):
    def words(self, ranks):
        return [
            *MPIRUN,
            *("--prtemca", "plm_ssh_agent", HERE / "remote-shell.sh"),
            *("--prtemca", "oob_tcp_keepalive_time", 0),
            *("--host", ",".join(f"{node}:{share(ranks)}" for node in NODES)),
            *("-n", ranks),
        ]


class Srun(Launcher):
    mpi = "pmix"

    def words(self, ranks):
        spread = flags(nodes=len(NODES), ntasks=ranks, ntasks_per_node=share(ranks))
        return ["srun", f"--mpi={self.mpi}", *spread]
