"""Signals that come through mpirun, srun and scancel."""

import signal

import pytest

from cluster.hosts import wait_until
from cluster.launchers import ENDLESS, RECORDS
from harness.resuming import Run


@pytest.fixture
def job(work, llama):
    plan = work.compile(llama, mesh="dp=2", zero=2)
    return Run(work, plan, RECORDS, global_batch=4, **ENDLESS)


def assert_resumes_to_the_same_bits(launcher, job):
    launcher.assert_leaves_nothing()
    steps = job.count_steps() + 2
    command = launcher.start(job, resume=True, steps=steps)
    assert command.wait() == 0, command.output
    resumed = job.result
    job.anew().train(steps=steps)
    assert resumed == job.result


def assert_saves_the_last_step(launcher, command, job):
    assert command.wait() == 75, command.output
    assert job.checkpoints[-1].name == f"step-{job.count_steps():08}"
    assert_resumes_to_the_same_bits(launcher, job)


def test_sigusr1_to_the_launcher(launcher, job):
    command = launcher.start_training(job)
    command.send_signal(signal.SIGUSR1)
    assert_saves_the_last_step(launcher, command, job)


def test_sigterm_to_the_ranks_of_one_host(hosts, launcher, job):
    command = launcher.start_training(job)
    hosts.ranks()[1].send_signal(signal.SIGTERM)
    assert_saves_the_last_step(launcher, command, job)


@pytest.mark.parametrize("options", [[], ["--signal=USR1"], ["--signal=INT"]], ids=str)
def test_scancel(hosts, srun, job, options):
    command = srun.start_training(job)
    hosts.run("scancel", *options, hosts.run("squeue", "-ho", "%i").strip())
    assert_saves_the_last_step(srun, command, job)


def test_the_time_limit(launcher, job):
    command = launcher.start(job, time_limit="2s")
    # On a busy machine, the time may be up before the first step.
    while command.wait() == 75 and not job.count_steps():
        command = launcher.start(job, time_limit="10s", resume=True)
    assert_saves_the_last_step(launcher, command, job)


@pytest.mark.parametrize(
    ("launcher", "name"),
    [("mpirun", "SIGTERM"), ("mpirun", "SIGINT"), ("srun", "SIGTERM")],
    indirect=["launcher"],
)
def test_ending_the_launcher_loses_only_the_unsaved_steps(launcher, job, name):
    """It kills the ranks within a second, which may be in the midst of a save."""
    command = launcher.start_training(job, save_every=1)
    wait_until(lambda: job.checkpoints, lambda: command.output)
    command.send_signal(signal.Signals[name])
    assert command.wait() != 0
    launcher.assert_leaves_nothing()
    assert int(job.checkpoints[-1].name[5:]) >= job.count_steps() - 2
    assert_resumes_to_the_same_bits(launcher, job)
