"""Traces and NVTX ranges, on emulated GPUs."""

import json
import re

from harness.families import make_data, make_model
from harness.programs import BIN
from harness.resuming import Run


def make_run(work, **options):
    model = make_model(work.path("model"), "llama")
    plan = work.compile(model, target="sm_80", dtype="bf16", **options)
    return Run(work, plan, make_data("lm", [20, 9]), gpu={})


def test_a_trace_has_a_track_for_each_stream(work):
    job = make_run(work, mesh="sp=2")
    job.train(trace=job.out / "trace.json")
    events = json.loads((job.out / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans = [event for event in events if event["ph"] == "X"]
    tracks = {(span["name"], names[span["tid"]]) for span in spans}
    assert {("flash_mask", "Compute"), ("all_to_all", "Communication")} <= tracks
    assert min(span["dur"] for span in spans) >= 0 < max(span["ts"] for span in spans)


def test_a_profiler_sees_programs_and_their_layers(work):
    profiler = {"NVTX_INJECTION64_PATH": str(BIN.parent / "lib/librange_log.so")}
    log = make_run(work).train(env=profiler).stderr
    assert re.findall("range 0 (.*)", log)[-3:] == [
        "begin_step",
        "micro_batch",
        "update",
    ]
    assert "range 1 model.layers.1.self_attn\n" in log
    assert "range 2" not in log
