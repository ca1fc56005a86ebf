"""What a resume accepts and refuses, and what survives damage."""

import json
import shutil

import pytest
from safetensors.torch import load_file

from harness.families import make_data
from harness.models import make_llama
from harness.programs import ROOT
from harness.resuming import LENGTHS, Run


@pytest.fixture
def job(work, llama):
    return Run(work, work.compile(llama), make_data("lm", LENGTHS), steps=6)


def flip(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "a bit of a tensor": lambda folder: flip(folder / "rank-00000.safetensors", -9),
    "a bit of a name": lambda folder: flip(folder / "rank-00000.safetensors", 70),
    "a bit of the manifest": lambda folder: flip(folder / "manifest.json", -3),
    "an empty file": lambda folder: (folder / "rank-00000.safetensors").write_text(""),
    "no manifest": lambda folder: (folder / "manifest.json").unlink(),
}


def test_the_last_few_are_kept(job):
    job.train(save_every=1, keep_checkpoints=3)
    assert sorted((job.out / "checkpoints").iterdir()) == job.checkpoints
    assert [int(path.name[5:]) for path in job.checkpoints] == [4, 5, 6]
    state = load_file(job.checkpoints[-1] / "rank-00000.safetensors")
    exported = load_file(job.out / "model.safetensors")
    assert len(state) == 3 * len(exported)
    for name, weight in exported.items():
        assert state[f"weight/{name}"].equal(weight.flatten())


def test_saving_by_time(job):
    job.train(save_every="1h")
    assert [path.name for path in job.checkpoints] == ["step-00000006"]
    job.anew().train(save_every="0.000001s")
    assert len(job.checkpoints) == 2
    assert "such as 30m" in job.anew().refuse(save_every="soon")


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_one_before_a_damaged_one_is_used(job, damage):
    job.train()
    expected = job.result
    job.anew().train(save_every=2, stop_after=4)
    DAMAGE[damage](job.checkpoints[-1])
    result = job.train(resume=True, save_every=2)
    assert "step-00000004" in result.stderr
    assert "step-00000002" in result.stdout
    assert job.result == expected


def test_damage_to_all_is_no_fresh_start(job):
    job.train(save_every=2, stop_after=4)
    for folder in job.checkpoints:
        DAMAGE["a bit of a tensor"](folder)
    assert "every checkpoint is damaged" in job.refuse(resume=True)
    assert job.count_steps() == 4


def test_a_half_written_one_is_ignored(job):
    job.train(stop_after=2)
    partial = job.out / "checkpoints" / "step-00000003.partial"
    shutil.copytree(job.checkpoints[0], partial)
    with (job.out / "metrics.jsonl").open("a") as log:
        log.write('{"step": 3, "loss": 1.0}\n{"step": 4, "lo')
    job.train(resume=True)
    assert [line["step"] for line in job.result[0]["metrics.jsonl"]] == [*range(1, 7)]
    assert not partial.exists()


def test_a_failed_write_leaves_the_last_one_whole(job):
    job.train(stop_after=2)
    limit = ["sh", "-c", 'trap "" XFSZ; ulimit -f 32; exec "$@"', "sh"]
    assert job.start(limit, resume=True, save_every=1).wait() == 1
    assert "step-00000002" in job.train(resume=True).stdout
    assert job.count_steps() == 6


def test_changes_are_refused_unless_asked_for(work, job, llama):
    job.train(stop_after=2)
    records = make_data("lm", LENGTHS)
    records[-1]["input_ids"][0] ^= 1
    for change, named in [
        ({"lr": 0.02}, "--lr, from 0.01 to 0.02"),
        ({"seed": 1}, "--seed"),
        ({"steps": 7}, "schedule's steps"),
        ({"global_batch": 2}, "--global-batch, from 1 to 2"),
        ({"data": work.data(records)}, "the data"),
        ({"weights": make_llama(work.path("model"), seed=1)}, "the weights"),
        ({"plan": work.compile(llama, seq_len=64)}, "--seq-len"),
    ]:
        assert named in job.refuse(resume=True, **change)
    other = work.compile(make_llama(work.path("model"), intermediate_size=64))
    assert "another model" in job.refuse(other, resume=True, allow_changes=True)
    assert job.count_steps() == 2
    job.train(resume=True, allow_changes=True, lr=0.02)
    assert job.count_steps() == 6


def test_another_stream_is_refused(job):
    lines = job.data.read_text().splitlines(keepends=True) * 400
    job.options |= {"data": "-", "window": 2, "steps": 2000, "lr": 1e-4}
    job.train(stop_after=1500, stdin="".join(lines))
    others = lines[:1] * 4000
    assert "the data" in job.refuse(resume=True, stdin="".join(others))
    assert "rows" in job.refuse(resume=True, stdin="".join(lines[:2000] + others))


def test_a_stream_that_ends_early_has_not_finished(job):
    job.options |= {"data": "-", "steps": 5000, "stdin": job.data.read_text() * 200}
    result = job.train(save_every="1h", window=2, lr=1e-4)
    assert "the stream ended after" in result.stderr
    assert not json.loads((job.out / "run.json").read_text())["finished"]


def test_a_model_with_no_checkpoint_is_not_trained_over(job):
    job.options["schedule"] = "constant"
    job.train(steps=4)
    assert "holds the model of step 4" in job.refuse(resume=True)
    assert job.count_steps() == 4


def test_a_resume_leaves_one_kind_of_export(work, job, llama):
    adapted = work.compile(llama, lora_rank=2)
    job.train(adapted, save_every=9)
    job.train(adapted, resume=True, merge_lora=True)
    assert [x.name for x in job.out.glob("*.safetensors")] == ["model.safetensors"]
    job.train(adapted, overwrite=True, stop_after=2)
    job.train(adapted, resume=True)
    assert not (job.out / "model.safetensors").exists()


def test_the_saved_global_batch_suits_any_plan(work, job, llama):
    job.train(global_batch=4, stop_after=2)
    job.train(work.compile(llama, micro_batch=3), global_batch=4, resume=True)
    assert job.count_steps() == 6


def test_a_changed_graph_is_refused(work):
    graph = work.path("model.mlir")
    graph.write_text((ROOT / "docs/examples/graph/parallel.mlir").read_text())
    job = Run(work, work.compile(graph), make_data("lm", LENGTHS), init="random")
    job.train(stop_after=1)
    job.train(work.compile(graph, mesh="sp=2"), resume=True, stop_after=2)
    graph.write_text(graph.read_text().replace("gelu", "silu"))
    assert "the model" in job.refuse(work.compile(graph), resume=True)


def test_a_finished_run_is_left_alone(job):
    job.train(resume=True)
    times = {path: path.stat().st_mtime_ns for path in job.out.iterdir()}
    assert "holds the whole run" in job.train(resume=True).stdout
    assert times == {path: path.stat().st_mtime_ns for path in job.out.iterdir()}


def test_a_constant_rate_can_go_on_past_the_end(job):
    job.options["schedule"] = "constant"
    job.train()
    expected = job.result
    job.anew().train(steps=4, save_every="1h")
    assert "step-00000004" in job.train(resume=True).stdout
    assert job.result == expected


def test_epochs_past_counting_start_at_once(job):
    job.options = {**job.options, "epochs": 10**8, "steps": 2 * 10**9}
    assert "Give --steps instead, or --schedule constant" in job.refuse()
    assert "6 steps" in job.train(steps=6, dry_run=True).stdout
    job.options["schedule"] = "constant"
    assert "100,000,000 epochs" in job.train(stop_after=2).stdout
    job.train(resume=True, stop_after=3)
    assert job.count_steps() == 3


def test_nothing_is_overwritten_unasked(job, llama):
    job.train(stop_after=2)
    assert "--resume" in job.refuse()
    job.train(overwrite=True, stop_after=1)
    assert [path.name for path in job.checkpoints] == ["step-00000001"]
    shutil.copytree(llama, job.anew().out)
    assert "already holds" in job.refuse(resume=True)


def test_a_dry_run_checks_the_checkpoint(job):
    job.train(stop_after=2)
    assert "step-00000002" in job.train(resume=True, dry_run=True).stdout
    assert job.count_steps() == 2
    assert "the disk has" in job.refuse(
        resume=True, dry_run=True, save_every=1, keep_checkpoints=2**31 - 1
    )


def test_a_job_file_can_ask_for_all_of_it(work, job):
    file = work.path("job.json")
    file.write_text(json.dumps({"save_every": 2, "resume": True, "time_limit": "1h"}))
    job.train(config=file)
    assert len(job.checkpoints) == 2
