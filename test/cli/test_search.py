"""The search for a mesh, and the advice for a job that does not fit."""

import json
import re
import shlex

import pytest

from harness.meshes import compile_by_hand, speed_of
from harness.models import make_records
from harness.programs import refused, run
from harness.savings import LLAMA_8B, report_on, write_config

GIB = 2**30
SHALLOW = {**LLAMA_8B, "num_hidden_layers": 3}


@pytest.mark.parametrize(
    "job",
    [
        {"seq_len": 32768, "device": "h100", "memory": "22GiB"},
        {"seq_len": 4096, "device": "l40s", "global_batch": 16},
    ],
    ids=str,
)
def test_no_mesh_given_by_hand_is_faster(work, job):
    found = report_on(work, SHALLOW, mesh="auto", devices=4, **job)
    best = max(map(speed_of, compile_by_hand(work, SHALLOW, 4, **job)))
    assert speed_of(found) >= 0.995 * best


def test_a_near_tie_goes_to_the_smaller_batch_and_then_to_headroom(work):
    # Attention is nearly all of the time, on any mesh and at any stage.
    job = {"seq_len": 2**21, "mesh": "auto", "devices": 2, "device": "h100"}
    report = report_on(work, SHALLOW, memory="4000GiB", **job)
    assert report["step"] == {"rows": 1, "tokens": 2**21}
    fastest = max(report["candidates"], key=speed_of)
    assert fastest["mesh"]["dp"] == 2
    tied = [x for x in report["candidates"] if x["mesh"]["dp"] == 1]
    assert len(tied) == 2
    assert speed_of(tied[1]) > 0.996 * speed_of(fastest)
    assert tied[0]["bytes"] < tied[1]["bytes"]


def test_the_global_batch_limits_dp(work):
    job = {"seq_len": 4096, "mesh": "auto", "devices": 4, "device": "l40s"}
    report = report_on(work, SHALLOW, global_batch=6, **job)
    assert report["step"] == {"rows": 6, "tokens": 6 * 4096}
    assert {x["mesh"]["dp"] for x in report["candidates"]} <= {1, 2}


def test_recomputation_makes_room_for_the_overlap_that_was_given(work):
    job = {"seq_len": 32768, "mesh": "tp=4", "device": "h100", "overlap": 4}
    plain = report_on(work, SHALLOW, recompute="none", **job)["memory"]
    budget = plain["device_bytes"] + plain["reserve_bytes"] - 1
    options = report_on(work, SHALLOW, memory=budget, **job)["options"]
    assert (options["recompute"], options["overlap"]) == ("cheap", 4)


def test_the_search_gives_a_mesh_that_fits_and_its_rivals(work):
    report = report_on(
        work, SHALLOW, seq_len=262144, mesh="auto", devices=16, device="a100"
    )
    mesh, rivals = report["mesh"], report["candidates"]
    assert mesh["dp"] * mesh["sp"] * mesh["tp"] == 16
    assert len(rivals) > 1
    assert rivals[0]["mesh"] == mesh
    assert all(rival["bytes"] < 80 * GIB for rival in rivals)
    rates = [rival["prediction"]["tokens_per_second"] for rival in rivals]
    assert rates[1:] == sorted(rates[1:], reverse=True)
    assert rates[0] >= 0.995 * max(rates)
    # The last is judged as it would be compiled, with its overlap.
    last = rivals[-1]
    alone = report_on(
        work,
        SHALLOW,
        seq_len=262144,
        device="a100",
        mesh=",".join(f"{axis}={size}" for axis, size in last["mesh"].items()),
        zero=last["options"]["zero"],
    )
    assert alone["options"]["overlap"] > 0
    assert alone["prediction"] == last["prediction"]


def test_a_search_that_fails_counts_the_overlap_that_was_given(work):
    job = {"seq_len": 8192, "mesh": "auto", "devices": 2, "device": "a100"}
    report = work.path("report.json")
    config = write_config(work, SHALLOW)
    refused("spcc", config, memory="1GiB", overlap=3, report=report, **job)
    assert json.loads(report.read_text())["options"]["overlap"] == 3


def test_one_job_file_searches_and_trains(work, llama):
    job = work.folder / "job.json"
    keys = {"model": str(llama), "plan": "job.plan", "out": "out", "seq_len": 32}
    keys |= {"mesh": "auto", "devices": 4, "memory": "400KiB", "global_batch": 2}
    job.write_text(json.dumps({**keys, "data": str(work.data(make_records([30, 9])))}))
    assert "by prediction" in run("spcc", config=job).stdout
    assert "4 ranks" in run("sprun", "train", config=job).stdout


def test_a_refusal_names_options_that_do_fit(work):
    config, plan = write_config(work, LLAMA_8B), work.path("job.plan")
    job = ["-o", plan, "--seq-len", 2**20, "--device", "h100"]
    message = refused("spcc", config, *job, mesh="sp=8")
    assert re.search(r"needs \d+\.\d GiB per device", message)
    assert re.search(r"\d+ x +1.00 GiB  activations of model.layers.\*", message)
    assert not plan.exists()
    run("spcc", config, *job, *shlex.split(message.splitlines()[-1]))
    assert plan.exists()


def test_two_small_cards_are_advised_to_use_lora(work):
    config, plan = write_config(work, LLAMA_8B), work.path("job.plan")
    job = ["-o", plan, "--seq-len", 4096, "--device", "rtx4090", "--devices", 2]
    advice = refused("spcc", config, *job, mesh="dp=2").splitlines()[-1]
    assert "--lora-rank 16" in advice
    assert "(2 ranks)" in run("spcc", config, *job, *shlex.split(advice)).stdout


def test_the_search_chooses_ep(work):
    keys = {"model_type": "qwen3_moe", "num_hidden_layers": 2}
    job = {"seq_len": 4096, "mesh": "auto", "devices": 2, "device": "h100"}
    found = report_on(work, keys, **job)
    by_hand = {ep: speed_of(report_on(work, keys, ep=ep, **job)) for ep in (1, 2)}
    # With so few tokens, sending them is cheaper than summing the experts' gradients.
    assert by_hand[2] > by_hand[1]
    assert found["options"]["ep"] == 2
    assert speed_of(found) >= 0.995 * by_hand[2]
