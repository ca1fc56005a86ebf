"""The manual's batch script, as it is."""

import signal
import time

import pytest

from cluster.hosts import wait_until
from cluster.launchers import RECORDS
from harness.programs import ROOT, write_lines
from harness.resuming import Run

SCRIPT = ROOT / "docs/examples/slurm/train.sbatch"
STEPS = 1000


class Batch:
    """A harness.resuming.Run, submitted as a job file."""

    def __init__(self, slurm, run):
        self.slurm, self.run = slurm, run
        keys = {**run.options, "plan": run.plan, "out": run.out}
        keys |= {name: str(keys[name]) for name in ("plan", "data", "out")}
        config = write_lines(run.work.path("job.json"), [keys])
        self.id = slurm.submit(SCRIPT, config)

    @property
    def output(self):
        log = self.run.work.folder / f"slurm-{self.id}.out"
        return log.read_text() if log.exists() else "the job has not started"

    def wait_until(self, condition):
        wait_until(condition, lambda: (self.slurm.show(self.id), self.output), 300)

    def wait_for_steps(self):
        self.wait_until(lambda: self.run.count_steps() > 1)

    def wait_for_end(self):
        """Its state, and how often it was requeued."""
        ends = ("COMPLETED", "CANCELLED", "FAILED")
        self.wait_until(lambda: self.slurm.show(self.id)["JobState"] in ends)
        facts = self.slurm.show(self.id)
        return facts["JobState"], int(facts["Restarts"])


@pytest.fixture
def job(work, llama):
    plan = work.compile(llama, mesh="dp=2", zero=1)
    return Run(work, plan, RECORDS, steps=STEPS, lr=1e-3)


def assert_finishes_as_if_unbroken(batch, job):
    assert batch.wait_for_end() == ("COMPLETED", 1), batch.output
    assert batch.output.count("stopped  after step") == 1
    # Going back to the start would give the same bits.
    assert batch.output.count("resume   from") == 1
    resumed = job.result
    job.anew().train()
    assert resumed == job.result


def test_it_requeues_itself_before_its_time_is_up(hosts, slurm, job):
    batch = Batch(slurm, job)
    batch.wait_for_steps()
    # Slurm looks at the time twice a minute, and the run must last until then.
    # It wakes the ranks itself, with a SIGCONT just before the warning.
    for rank in hosts.ranks().values():
        rank.send_signal(signal.SIGSTOP)
    limit = slurm.show(batch.id)["TimeLimit"]
    hosts.run("scontrol", "update", f"JobId={batch.id}", "TimeLimit=5")
    batch.wait_until(lambda: slurm.show(batch.id)["Restarts"] == "1")
    hosts.run("scontrol", "update", f"JobId={batch.id}", f"TimeLimit={limit}")
    assert_finishes_as_if_unbroken(batch, job)


def test_it_saves_when_slurm_requeues_it(hosts, slurm, job):
    batch = Batch(slurm, job)
    batch.wait_for_steps()
    hosts.run("scontrol", "requeue", batch.id)
    assert_finishes_as_if_unbroken(batch, job)


def test_cancelled_it_has_time_to_save_and_stays_cancelled(hosts, slurm, srun, job):
    batch = Batch(slurm, job)
    batch.wait_for_steps()
    # As if it were in a long pass. Slurm's SIGCONT would undo a SIGSTOP.
    with hosts.ranks()[1].held():
        hosts.run("scancel", batch.id)
        time.sleep(5)
    assert batch.wait_for_end() == ("CANCELLED", 0)
    srun.assert_leaves_nothing()
    assert job.count_steps() < STEPS
    assert job.checkpoints[-1].name == f"step-{job.count_steps():08}"


def test_a_failure_is_not_requeued(slurm, job):
    job.data.write_text("{\n")
    batch = Batch(slurm, job)
    assert batch.wait_for_end() == ("FAILED", 0)
    assert slurm.show(batch.id)["ExitCode"] == "2:0"
