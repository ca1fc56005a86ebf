"""Memory as a contract, and the search for what fits."""

import json
import re
import shlex

import pytest

from harness.models import make_records
from harness.programs import refused, run
from harness.savings import LLAMA_8B, report_on, write_config

GIB = 2**30
SMALL = {**LLAMA_8B, "num_hidden_layers": 8}
KINDS = [
    "parameters",
    "gradients",
    "optimizer",
    "activations",
    "communication",
    "workspace",
]


def assert_arena_is_tight(memory):
    assert memory["live_bytes"] == sum(memory[f"{kind}_bytes"] for kind in KINDS)
    assert memory["live_bytes"] <= memory["device_bytes"] <= 1.05 * memory["live_bytes"]


@pytest.mark.parametrize(
    ("tokens", "options"), [(2**20, {}), (2**22, {"offload": True})]
)
def test_long_rows_fit_on_eight_devices(work, tokens, options):
    job = {"seq_len": tokens, "mesh": "sp=8", "zero": 3, "target": "sm_90"}
    memory = report_on(work, LLAMA_8B, memory="80GiB", **job, **options)["memory"]
    assert memory["device_bytes"] + memory["reserve_bytes"] <= 80 * GIB
    assert memory["host_bytes"] == (31 * 4 * GIB if options else 0)
    assert_arena_is_tight(memory)


@pytest.mark.parametrize("recompute", ["none", "cheap", "layer"])
@pytest.mark.parametrize(("mesh", "zero"), [("dp=1", 0), ("sp=4,tp=2", 3), ("dp=8", 2)])
def test_the_arena_is_near_what_is_live(work, mesh, zero, recompute):
    job = {"seq_len": 131072, "mesh": mesh, "zero": zero, "recompute": recompute}
    assert_arena_is_tight(report_on(work, SMALL, target="sm_90", **job)["memory"])


def test_each_stage_cuts_its_part_of_the_state(work):
    reports = [
        report_on(work, SMALL, seq_len=8192, mesh="dp=2,sp=4", zero=n) for n in range(4)
    ]
    count = reports[0]["parameters"]
    for stage, report in enumerate(reports):
        for kind, size, first in [
            ("optimizer", 12, 1),
            ("gradients", 4, 2),
            ("parameters", 2, 3),
        ]:
            expected = size * count / (8 if stage >= first else 1)
            assert report["memory"][f"{kind}_bytes"] == pytest.approx(
                expected, rel=0.01
            )


def test_auto_takes_the_least_recomputation_that_fits(work):
    job = {"seq_len": 32768, "mesh": "sp=4"}
    ladder = [("none", 0), ("cheap", 0), ("layer", 8), ("layer", 3), ("layer", 0)]
    for recompute, kept in ladder:
        asked = report_on(work, SMALL, recompute=recompute, keep_attention=kept, **job)
        budget = asked["memory"]["device_bytes"]
        chosen = report_on(work, SMALL, memory=budget, **job)
        assert chosen["options"]["recompute"] == recompute
        assert chosen["options"]["keep_attention"] >= kept
        assert chosen["memory"]["device_bytes"] <= budget


def test_a_refusal_names_options_that_do_fit(work):
    config, plan = write_config(work, LLAMA_8B), work.path("job.plan")
    job = ["-o", plan, "--seq-len", 2**20, "--device", "h100"]
    message = refused("spcc", config, *job, mesh="sp=8")
    assert re.search(r"needs \d+\.\d GiB per device", message)
    assert re.search(r"\d+ x +1.00 GiB  activations of model.layers.\*", message)
    assert not plan.exists()
    run("spcc", config, *job, *shlex.split(message.splitlines()[-1]))
    assert plan.exists()


def test_the_search_gives_a_mesh_that_fits_and_its_rivals(work):
    report = report_on(
        work, SMALL, seq_len=262144, mesh="auto", devices=16, device="a100"
    )
    mesh, rivals = report["mesh"], report["candidates"]
    assert mesh["dp"] * mesh["sp"] * mesh["tp"] == 16
    assert len(rivals) > 1
    assert rivals[0]["mesh"] == mesh
    assert all(rival["bytes"] < 80 * GIB for rival in rivals)
    rates = [rival["prediction"]["tokens_per_second"] for rival in rivals]
    assert rates == sorted(rates, reverse=True)
    # The last is judged as it would be compiled, with its overlap.
    last = rivals[-1]
    alone = report_on(
        work,
        SMALL,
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
    config = write_config(work, SMALL)
    refused("spcc", config, memory="1GiB", overlap=3, report=report, **job)
    assert json.loads(report.read_text())["options"]["overlap"] == 3


def test_slow_links_between_nodes_change_the_prediction(work):
    device = work.path("device.json")
    device.write_text(json.dumps({"target": "sm_90", "rates": {"network": 1e9}}))

    def seconds(per_node, device):
        job = {
            "seq_len": 8192,
            "mesh": "dp=8",
            "devices_per_node": per_node,
            "recompute": "none",
        }
        return report_on(work, SMALL, device=device, **job)["prediction"][
            "step_seconds"
        ]

    assert (
        seconds(8, device)
        == seconds(8, "h100")
        < seconds(2, "h100")
        < seconds(2, device)
    )


def test_one_job_file_searches_and_trains(work, llama):
    job = work.folder / "job.json"
    keys = {"model": str(llama), "plan": "job.plan", "out": "out", "seq_len": 32}
    keys |= {"mesh": "auto", "devices": 4, "memory": "400KiB", "global_batch": 2}
    job.write_text(json.dumps({**keys, "data": str(work.data(make_records([30, 9])))}))
    assert "by prediction" in run("spcc", config=job).stdout
    assert "4 ranks" in run("sprun", "train", config=job).stdout


def test_a_long_step_is_printed_without_an_exponent(work):
    model, page = write_config(work, LLAMA_8B), work.path("report.html")
    job = {"seq_len": 2**22, "mesh": "sp=8", "target": "sm_90", "overlap": 0}
    summary = run("spcc", model, report=page, **job).stdout
    assert re.search(r" \d,\d{3} s a step", summary)
    assert re.search(r">\d,\d{3} s</text>", page.read_text())


def test_a_measured_device_is_a_description(work, llama):
    plan, device = work.compile(llama, seq_len=256, mesh="sp=2"), work.path("cpu.json")
    device.write_text(run("sprun", "measure", plan).stdout)
    assert json.loads(device.read_text())["rates"]["matmul"] > 0
    summary = run("spcc", llama, "-o", plan, seq_len=256, device=device).stdout
    assert f"predicted for {device}" in summary


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mesh": "auto"}, "--devices N is required"),
        ({"mesh": "sp=2", "devices": 4}, "the mesh has 2 ranks"),
        ({"device": "t4"}, "none of a100, cpu, h100, h200"),
        ({"device": "a100", "target": "sm_90"}, "which a100 does not run"),
        ({"device": {"target": "tpu"}}, "target must be"),
        (
            {"device": {"target": "cpu", "rates": {"matmull": 1}}},
            "unknown key 'matmull'",
        ),
        ({"device": {"target": "cpu", "rates": {"matmul": 0}}}, "rates.matmul is 0"),
        ({"device": {"target": "cpu", "memory": "lots"}}, "memory: must be a size"),
        ({"keep_attention": 2}, "needs --recompute layer"),
        ({"mesh": "auto", "devices": 2, "memory": "1KiB"}, "Nothing near fits"),
    ],
    ids=str,
)
def test_a_refusal(work, llama, options, message):
    if isinstance(options.get("device"), dict):
        options = {"device": write_config(work, options["device"])}
    assert message in refused(
        "spcc", llama, "-o", work.path("job.plan"), seq_len=32, **options
    )
