"""Closed pipes, full devices and killed launchers, with one rank and with several."""

import os
import signal
import subprocess

import pytest

from harness.disk import wait_until
from harness.families import make_data
from harness.programs import BIN, descendants_of, is_running, own_mpirun, run
from harness.resuming import LENGTHS, Run

RECORDS = make_data("lm", LENGTHS)
MESHES = ["dp=1", "dp=2"]


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("mesh", MESHES)
def test_a_closed_pipe_does_not_cost_the_run(work, llama, closed_pipe, mesh):
    job = Run(work, work.compile(llama, mesh=mesh), RECORDS, steps=200)
    closed = {"stdout": closed_pipe, "stderr": closed_pipe}
    assert job.start(streams=closed).wait(300) == 0
    assert job.count_steps() == 200
    assert (job.out / "model.safetensors").exists()
    assert job.start(streams=closed).wait(120) == 2


@pytest.mark.parametrize("mesh", MESHES)
def test_a_result_that_cannot_be_printed_is_a_failure(work, llama, mesh):
    plan = work.compile(llama, mesh=mesh)
    for words in [["eval", plan, "--data", work.data(RECORDS)], ["inspect", plan]]:
        with open("/dev/full", "w") as full:
            result = subprocess.run(
                [BIN / "sprun", *words], stdout=full, stderr=subprocess.PIPE, text=True
            )
        assert result.returncode == 1
        assert result.stderr.count("cannot write the result") == 1


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_ranks_end_with_a_killed_mpirun(work, llama, is_wrapped):
    job = Run(work, work.compile(llama, mesh="dp=2"), RECORDS, steps=10**8)
    wrapper = [*own_mpirun(2), "sh", "-c", '"$@"; exit $?', "sh"]
    process = job.start(wrapper if is_wrapped else ())
    job.wait_for_step(process, 1)
    others = descendants_of(process.pid)
    try:
        os.kill(process.pid if is_wrapped else others[0], signal.SIGKILL)
        assert process.wait(120) != 0
        wait_until(lambda: not any(map(is_running, others)))
    finally:
        for pid in filter(is_running, others):
            os.kill(pid, signal.SIGKILL)


def test_mpirun_reads_no_argument_as_its_own(work, llama):
    plan, data = work.compile(llama, mesh="dp=2"), work.data(RECORDS)
    data = data.rename(work.folder / '"a %b"').name
    run("sprun", "train", plan, data=data, out=":", steps=1, cwd=work.folder)
    assert (work.folder / ":" / "model.safetensors").exists()
