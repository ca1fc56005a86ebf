"""A folder is checked under its lock, and the lock holds on NFS."""

import os
import subprocess

import pytest

from harness.families import make_data
from harness.programs import BIN, flags
from harness.resuming import LENGTHS, Run

RECORDS = make_data("lm", LENGTHS)


def read_folder(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("options", "named"),
    [({}, "already holds a run"), ({"resume": True}, "this would change the run")],
)
def test_a_run_that_came_in_between_is_kept(work, llama, options, named):
    job = Run(work, work.compile(llama), RECORDS)
    os.mkfifo(pipe := work.path("pipe"))
    late = job.start(streams={"stderr": subprocess.PIPE}, data=pipe, seed=1, **options)
    # The late run checks its folder before it opens its data.
    with pipe.open("w") as stream:
        job.train(save_every=2)
        before = read_folder(job.out)
        stream.write(job.data.read_text())
    assert named in late.communicate(timeout=120)[1]
    assert late.returncode == 2
    assert read_folder(job.out) == before


def test_an_export_checks_its_folder_once_it_has_the_lock(work, llama, disk):
    job, out = Run(work, work.compile(llama), RECORDS), work.path("exported")
    job.train(stop_after=1)
    command = [BIN / "sprun", "export", job.plan, *flags(checkpoint=job.out, out=out)]
    disk.hold("pwrite", "model.safetensors")
    first = subprocess.Popen([*disk.launcher, *command])
    disk.wait_for_held()
    second = subprocess.Popen([*disk.launcher, *command], stderr=subprocess.PIPE)
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(1)
    disk.release()
    assert (first.wait(120), second.wait(120)) == (0, 2)
    assert len(disk.list_calls("pwrite", "model.safetensors")) == 1
    assert not (out / ".lock").exists()
