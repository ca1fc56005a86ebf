"""Memory as a contract."""

import re

import pytest

from harness.programs import refused, run
from harness.savings import LLAMA_8B, LLAMA_70B, report_on, write_config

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
    job = {"seq_len": tokens, "mesh": "sp=8", "zero": 3, "device": "h100"}
    memory = report_on(work, LLAMA_8B, **job, **options)["memory"]
    assert memory["device_bytes"] + memory["reserve_bytes"] <= 79.1 * GIB
    assert memory["host_bytes"] == (31 * 4 * GIB if options else 0)
    assert_arena_is_tight(memory)


@pytest.mark.parametrize("recompute", ["none", "cheap", "layer"])
@pytest.mark.parametrize(("mesh", "zero"), [("dp=1", 0), ("sp=4,tp=2", 3), ("dp=8", 2)])
def test_the_arena_is_near_what_is_live(work, mesh, zero, recompute):
    job = {"seq_len": 131072, "mesh": mesh, "zero": zero, "recompute": recompute}
    assert_arena_is_tight(report_on(work, SMALL, target="sm_90", **job)["memory"])


@pytest.mark.parametrize("recompute", ["none", "cheap", "layer"])
@pytest.mark.parametrize(("dp", "sp", "tp"), [(8, 1, 1), (4, 1, 1), (2, 2, 2)])
def test_each_stage_takes_the_manuals_bytes(work, dp, sp, tp, recompute):
    # The vocabulary is small, so that a layer has the largest bucket.
    model = {**SMALL, "vocab_size": 1024}
    job = {"seq_len": 2048, "mesh": f"dp={dp},sp={sp},tp={tp}", "recompute": recompute}
    reports = [report_on(work, model, zero=stage, **job) for stage in range(4)]
    count = reports[0]["parameters"] / tp
    plain = reports[0]["memory"]["device_bytes"] - 18 * count
    # Two layers' gradients and their shares, and under stage 3 two layers' weights.
    in_flight = 2 * (4 + 4 / (dp * sp) + 2) * count / model["num_hidden_layers"]
    kinds = [("optimizer", 12, 1), ("gradients", 4, 2), ("parameters", 2, 3)]
    for stage, report in enumerate(reports):
        memory, state = report["memory"], 0
        for kind, size, first in kinds:
            expected = size * count / (dp * sp if stage >= first else 1)
            assert memory[f"{kind}_bytes"] == pytest.approx(expected, rel=0.01)
            state += expected
        assert memory["activations_bytes"] <= 1.01 * plain
        limit = state + plain + (in_flight if stage >= 2 else 0)
        assert memory["device_bytes"] <= 1.01 * limit
    assert reports[2]["memory"]["device_bytes"] < reports[1]["memory"]["device_bytes"]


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


def test_a_long_step_is_printed_without_an_exponent(work):
    model, page = write_config(work, LLAMA_8B), work.path("report.html")
    job = {"seq_len": 2**22, "mesh": "sp=8", "target": "sm_90", "overlap": 0}
    summary = run("spcc", model, report=page, **job).stdout
    assert re.search(r" \d,\d{3} s a step", summary)
    assert re.search(r">\d,\d{3} s</text>", page.read_text())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mesh": "auto"}, "--devices N is required"),
        ({"mesh": "sp=2", "devices": 4}, "the mesh has 2 ranks"),
        ({"device": "t4"}, "none of a100, b200, cpu, h100, h200, l40s, rtx4090"),
        ({"device": "a100", "target": "sm_90"}, "which a100 does not run"),
        ({"device": {"target": "tpu"}}, "target must be"),
        (
            {"device": {"target": "cpu", "rates": {"matmull": 1}}},
            "unknown key 'matmull'",
        ),
        ({"device": {"target": "cpu", "rates": {"matmul": 0}}}, "rates.matmul is 0"),
        ({"device": {"target": "cpu", "memory": "lots"}}, "memory: must be a size"),
        ({"device": {"target": "cpu", "like": "t4"}}, "must be one of a100, b200"),
        ({"device": {"target": "cpu", "peak": "high"}}, "peak is"),
        ({"device": {"target": "cpu", "estimated": ["node"]}}, "none of its rates"),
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


QLORA = {"lora_rank": 16, "quantize_base": "nf4"}


@pytest.mark.parametrize(
    ("model", "gib", "job"),
    [
        (LLAMA_70B, 79.1, {"device": "h100", "seq_len": "8k", **QLORA}),
        (LLAMA_8B, 23.5, {"device": "rtx4090", "seq_len": "32k", **QLORA}),
        (
            LLAMA_8B,
            79.1,
            {"device": "h100", "seq_len": "256k", "offload": True}
            | {"offload_optimizer": True},
        ),
    ],
)
def test_the_manuals_jobs_fit_one_gpu(work, model, gib, job):
    memory = report_on(work, model, **job)["memory"]
    assert memory["device_bytes"] + memory["reserve_bytes"] <= gib * GIB
    assert_arena_is_tight(memory)


def test_the_search_and_the_advice_know_the_last_resorts(work):
    job = {"seq_len": 2048, "device": "rtx4090"}
    found = report_on(work, SMALL, mesh="auto", devices=1, **job)
    assert found["options"]["offload_optimizer"]
    assert found["memory"]["host_bytes"] >= 11.9 * found["parameters"]
    model, plan = write_config(work, SMALL), work.path("job.plan")
    said = refused("spcc", model, "-o", plan, memory="6.4GiB", loss_tile=512, **job)
    assert re.search(r"QLoRA does, .*\n.* --lora-rank 16 --quantize-base nf4", said)
