"""--timeout is for ranks that are lost, and not for ones that wait for a disk."""

import os
import signal
import subprocess
import time

import pytest

from harness.families import make_data
from harness.models import make_llama
from harness.resuming import LENGTHS, Run
from harness.text import VOCABULARY, make_tokenizer, spdata

RECORDS = make_data("lm", LENGTHS)
TIMEOUT = 3
# A rank that gives up waits 1.5 s more for answers.
PAST_THE_TIMEOUT = TIMEOUT + 2.5
SAID = {"stderr": subprocess.PIPE}


@pytest.fixture
def job(work, llama):
    plan = work.compile(llama, mesh="dp=2")
    return Run(work, plan, RECORDS, steps=2, save_every=1, timeout=TIMEOUT)


def test_a_rank_that_waits_for_its_disk_is_not_lost(job, disk):
    stalls = [
        ("pwrite", "rank-00001"),
        ("fsync", "step-00000002.partial/manifest.json"),
        ("pwrite", "model.safetensors"),
    ]
    disk.hold(*stalls[0])
    process = job.start(disk.launcher)
    for following in [*stalls[1:], ("none", "none")]:
        disk.wait_for_held()
        time.sleep(PAST_THE_TIMEOUT)
        disk.hold(*following)
    assert process.wait(120) == 0
    assert len(job.checkpoints) == 2
    assert (job.out / "model.safetensors").exists()


def test_a_rank_that_waits_for_its_data_is_not_lost(work, job):
    os.mkfifo(pipe := work.path("pipe"))
    process = job.start(data=pipe)
    with pipe.open("w") as stream:
        time.sleep(PAST_THE_TIMEOUT)
        stream.write(job.data.read_text())
    assert process.wait(120) == 0


def test_a_rank_that_stops_as_it_writes_is_lost(job, disk):
    disk.hold("pwrite", "rank-00001")
    process = job.start(disk.launcher, SAID)
    # The second checkpoint waits for the first.
    job.wait_for_step(process, 2)
    time.sleep(1)
    os.kill(*disk.wait_for_held(), signal.SIGSTOP)
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "error: rank 1 on" in said
    assert "in the writing of a checkpoint" in said


@pytest.mark.parametrize("change", ["emptied", "same size and time"])
def test_weights_that_change_during_the_export_cost_no_work(work, disk, change):
    model = make_llama(work.path("model"), intermediate_size=16384)
    weights = model / "model.safetensors"
    content, status = weights.read_bytes(), weights.stat()
    plan = work.compile(model, lora_rank=2)
    job = Run(work, plan, RECORDS[:1], steps=1, merge_lora=True)
    disk.hold("pwrite", "model.safetensors")
    process = job.start(disk.launcher, SAID)
    disk.wait_for_held()
    weights.write_bytes(b"" if change == "emptied" else bytes(len(content)))
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    disk.release()
    assert "was overwritten during the run" in process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert not list(job.out.glob("model*"))
    weights.write_bytes(content)
    assert "resume   from" in job.train(resume=True).stdout
    resumed = job.result
    job.anew().train()
    assert resumed == job.result


def test_a_store_that_is_cut_short_is_named(work, disk):
    model = make_tokenizer(make_llama(work.path("model"), vocab_size=VOCABULARY))
    spdata(work.data(RECORDS), "--tokenizer", model, "-o", store := work.path("store"))
    job = Run(work, work.compile(model), RECORDS, data=store)
    disk.hold("pwrite", "run.json")
    process = job.start(disk.launcher, SAID)
    disk.wait_for_held()
    (store / "shard-00000.safetensors").write_bytes(b"")
    disk.release()
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "shard-00000.safetensors: was overwritten while it was being read" in said
