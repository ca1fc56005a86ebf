"""What a run shows of itself: TensorBoard's scalars, its rate, and a trace."""

import json
import os
import re
import subprocess
from itertools import pairwise

import pytest

from harness.families import make_data, make_model
from harness.masks import dense_mask
from harness.models import TINY, make_records
from harness.programs import read_lines
from harness.resuming import LENGTHS, Run

RECORDS = make_data("lm", LENGTHS)
READ_SCALARS = """
import json, sys
from tensorboard.backend.event_processing import plugin_event_accumulator as reader
from tensorboard.util.tensor_util import make_ndarray
events = reader.EventAccumulator(sys.argv[1], tensor_size_guidance={"scalars": 0})
json.dump({
    tag: [[e.step, float(make_ndarray(e.tensor_proto))] for e in events.Tensors(tag)]
    for tag in events.Reload().Tags()["tensors"]
}, sys.stdout)
"""


def read_scalars(out):
    if "SPCC_TRACKERS" not in os.environ:
        pytest.skip("needs TensorBoard, which tools/dev test installs")
    python = f"{os.environ['SPCC_TRACKERS']}/bin/python"
    command = [python, "-I", "-c", READ_SCALARS, out / "tensorboard"]
    return json.loads(subprocess.check_output(command))


def assert_scalars_are_the_logs(out):
    scalars = read_scalars(out)
    for group, log in [("train", "metrics.jsonl"), ("eval", "eval.jsonl")]:
        lines = read_lines(out / log)
        for key in lines[0].keys() - {"step"}:
            wanted = [[line["step"], pytest.approx(line[key])] for line in lines]
            assert scalars[f"{group}/{key}"] == wanted


def test_tensorboard_shows_each_step_once(work, llama):
    job = Run(work, work.compile(llama), RECORDS, steps=200, eval_every=50)
    job.options["eval_data"] = job.data
    job.train(save_every=100, stop_after=150)
    # As if the run had been killed, and takes 50 steps again.
    (job.checkpoints[-1] / "manifest.json").unlink()
    job.train(resume=True)
    assert_scalars_are_the_logs(job.out)
    job.train(overwrite=True, steps=3)
    assert_scalars_are_the_logs(job.out)


def test_event_files_are_the_users_to_keep_and_to_clear(work, llama):
    job = Run(work, work.compile(llama), RECORDS, steps=10**8)
    other = job.out / "tensorboard/events.out.tfevents.1.other"
    other.parent.mkdir(parents=True)
    other.touch()
    process = job.start()
    try:
        job.wait_for_step(process, 1)
        assert other.exists()
        other.parent.rename(work.path("cleared"))
        job.wait_for_step(process, job.count_steps() + 3)
    finally:
        process.kill()


def test_the_operations_of_a_step(work, llama):
    records = make_records([20, 9])
    training = work.train(work.compile(llama, loss_tile=32), records)
    hidden, heads = TINY["hidden_size"], TINY["num_attention_heads"]
    size, layers = TINY["head_dim"], TINY["num_hidden_layers"]
    projections = 2 * (heads + TINY["num_key_value_heads"]) * size
    weights = layers * (projections + 3 * TINY["intermediate_size"]) * hidden
    weights += TINY["vocab_size"] * hidden
    pairs = 20 * 21 // 2 + 9 * 10 // 2
    wanted = 6 * 32 * weights + 14 * layers * heads * size * pairs
    assert training.metrics[0]["flops"] == wanted


@pytest.mark.parametrize("bounds", [[9], [4, 7], [2, 6, 4, 9], [1, 3, 8, 12]])
def test_attention_counts_the_pairs_that_a_mask_keeps(work, bounds):
    plan = work.compile(make_model(work.path("model"), "llama"))
    (plain,) = make_records([32])
    masked = {**plain, "causal": len(bounds) < 4, "startend_row_indices": 32 * [bounds]}
    flops = [work.train(plan, [r]).metrics[0]["flops"] for r in (plain, masked)]
    per_pair = 14 * 2 * 4 * 8
    assert flops[0] - flops[1] == per_pair * (
        32 * 33 // 2 - int(dense_mask(masked).sum())
    )


def test_the_share_of_the_peak(work, llama):
    training = work.train(work.compile(llama), RECORDS, steps=1, peak_tflops=1e-6)
    (line,) = training.metrics
    share = line["flops"] / line["seconds"] / 1e6
    percent = int(re.search(r"(\d+)% of peak", training.stdout)[1])
    assert percent == pytest.approx(100 * share, abs=1)
    assert read_scalars(training.out)["speed/share_of_peak"] == [
        [1, pytest.approx(share)]
    ]


def test_a_run_that_stops_after_one_step_traces_it(work, llama):
    trace = work.path("trace.json")
    Run(work, work.compile(llama), RECORDS).train(stop_after=1, trace=trace)
    assert '"adamw"' in trace.read_text()


@pytest.mark.parametrize("steps", [1, 3])
def test_a_trace_has_one_step_of_every_rank(work, llama, steps):
    job = Run(work, work.compile(llama, mesh="sp=2"), RECORDS, steps=steps)
    job.train()
    untraced = job.result
    job.anew().train(trace=job.out / "trace.json")
    assert job.result == untraced
    events = json.loads((job.out / "trace.json").read_text())["traceEvents"]
    for process in (1, 2):
        spans = [e for e in events if (e["ph"], e["pid"]) == ("X", process)]
        attention = [e["args"]["layer"] for e in spans if e["name"] == "flash_mask"]
        assert attention == [f"model.layers.{n}.self_attn" for n in (0, 1)]
        assert {"all_to_all", "adamw"} <= {e["name"] for e in spans}
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(spans))
        assert sum(e["dur"] for e in spans) > 0
