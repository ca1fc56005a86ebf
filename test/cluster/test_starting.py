"""What several hosts compute, and what they refuse to start."""

import pytest

from cluster.hosts import NODES
from cluster.launchers import MPIRUN, RECORDS
from harness.models import make_llama
from harness.programs import BIN, flags, write_lines
from harness.resuming import Run


@pytest.mark.parametrize(
    ("mesh", "zero", "ranks"), [("sp=2", 0, 2), ("dp=2,tp=2", 3, 4)]
)
def test_two_hosts_give_the_bits_of_one(work, llama, launcher, mesh, zero, ranks):
    job = Run(work, work.compile(llama, mesh=mesh, zero=zero), RECORDS, steps=6)
    command = launcher.start(job, ranks)
    assert command.wait() == 0, command.output
    launcher.assert_leaves_nothing()
    spread = job.result
    job.anew().train()
    assert spread == job.result


def test_mpirun_takes_its_hosts_from_an_allocation(work, llama, slurm):
    job = Run(work, work.compile(llama, mesh="dp=2,sp=2"), RECORDS, steps=2)
    slurm.hosts.run(
        *("salloc", "--nodes=2", "--ntasks-per-node=2", *MPIRUN),
        *(BIN / "sprun", "train", job.plan, *flags(**job.options, out=job.out)),
    )
    spread = job.result
    job.anew().train()
    assert spread == job.result


def test_the_ranks_are_on_both_nodes(hosts, launcher):
    # mpirun has been seen to hang after programs that end at once.
    command = ["sh", "-c", "hostname; sleep 1"]
    names = hosts.run(*launcher.words(4), *command).splitlines()
    assert [names.count(node) for node in NODES] == [2, 2]


def refusal(launcher, command):
    assert command.wait() == 2, command.output
    launcher.assert_leaves_nothing()
    return [line for line in command.output.splitlines() if line.startswith("sprun:")]


@pytest.mark.parametrize(("mesh", "wanted"), [("sp=2", "2 ranks"), ("sp=1", "1 rank")])
def test_a_wrong_number_of_tasks(work, llama, launcher, mesh, wanted):
    job = Run(work, work.compile(llama, mesh=mesh), RECORDS)
    (message,) = refusal(launcher, launcher.start(job, ranks=3))
    assert f"is for {wanted}, but 3 were started" in message
    assert not job.out.exists()


# Without PMIx each task is alone, so each would train a one-rank plan by itself.
@pytest.mark.parametrize("mesh", ["sp=2", "sp=1"])
@pytest.mark.parametrize("mpi", ["none", "pmi2"])
def test_srun_without_pmix(work, llama, srun, mpi, mesh):
    job = Run(work, work.compile(llama, mesh=mesh), RECORDS)
    srun.mpi = mpi
    (message,) = refusal(srun, srun.start(job))
    assert "Slurm started 2 tasks, but MPI sees 1. Use srun --mpi=pmix" in message
    assert not job.out.exists()


@pytest.mark.parametrize(
    ("what", "named"),
    [
        ("plan", "another plan"),
        ("weights", "other weights"),
        ("data", "other data in --data"),
        ("lr", "--lr 0.2"),
    ],
)
def test_hosts_whose_own_files_differ(work, llama, hosts, launcher, what, named):
    plan, out = work.compile(llama, mesh="sp=2"), work.path("out")
    for node in NODES:
        differs = what if node == NODES[1] else None
        folder = work.folder / node
        make_llama(folder / "model", seed=1 if differs == "weights" else 0)
        own = work.compile(llama, 64, mesh="sp=2") if differs == "plan" else plan
        (folder / "job.plan").write_bytes(own.read_bytes())
        write_lines(folder / "data.jsonl", RECORDS[:: -1 if differs == "data" else 1])
        write_lines(folder / "job.json", [{"lr": 0.2 if differs == "lr" else 0.1}])
    words = flags(config="job.json", weights="model", data="data.jsonl", out=out)
    command = hosts.start(
        *launcher.words(2),
        *("sh", "-c", 'cd "$(hostname)" && exec "$@"', "sh"),
        *(BIN / "sprun", "train", "job.plan", *words),
    )
    (message,) = refusal(launcher, command)
    assert f"rank 1 on {NODES[1]} has {named}" in message
    assert not (out / "metrics.jsonl").exists()
