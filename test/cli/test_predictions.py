"""Devices, and what a prediction says about itself."""

import json

import pytest

from harness.programs import run
from harness.savings import LLAMA_8B, report_on, write_config

SMALL = {**LLAMA_8B, "num_hidden_layers": 2}
KERNELS = ["flash_mask", "flash_mask_grad", "matmul"]


@pytest.mark.parametrize(
    ("device", "unmeasured"),
    [
        ("h100", {"estimated": ["node"]}),
        ("h200", {"borrowed from h100": KERNELS, "estimated": ["node", "other"]}),
        *(
            (name, {"estimated": [*KERNELS, "node", "other"]})
            for name in ("b200", "l40s", "rtx4090")
        ),
        (
            {"target": "sm_80", "rates": {"other": 1e12}},
            {"borrowed from a100": KERNELS, "estimated for PCIe": ["node"]},
        ),
    ],
    ids=str,
)
def test_a_prediction_names_the_rates_that_were_not_measured(work, device, unmeasured):
    if isinstance(device, dict):
        device = write_config(work, device)
    report = report_on(work, SMALL, seq_len=1024, mesh="tp=2", device=device)
    assert report["unmeasured_rates"] == unmeasured


def test_only_a_file_that_is_like_an_a100_has_its_nvlink(work):
    def seconds(device):
        job = {"seq_len": 4096, "mesh": "tp=2", "device": device}
        return report_on(work, SMALL, **job)["prediction"]["step_seconds"]

    plain = write_config(work, {"target": "sm_80"})
    alike = write_config(work, {"target": "sm_80", "like": "a100"})
    assert seconds("a100") == seconds(alike) < 0.9 * seconds(plain)


@pytest.mark.parametrize(
    "job", [{"recompute": "none"}, {"recompute": "layer", "mesh": "dp=2,sp=2"}], ids=str
)
def test_mfu_counts_only_the_models_own_operations(work, job):
    tokens, width = 4096, 4096
    report = report_on(work, SMALL, seq_len=tokens, device="h100", **job)
    # The embedding is a lookup, and a causal mask leaves half of the pairs.
    matrices = report["parameters"] - SMALL["vocab_size"] * width
    per_token = 6 * matrices + 12 * SMALL["num_hidden_layers"] * width * tokens / 2
    peak = 989e12 * report["mesh"]["dp"] * report["mesh"]["sp"]
    expected = per_token * report["prediction"]["tokens_per_second"] / peak
    assert report["mfu"] == pytest.approx(expected, rel=1e-3)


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


def test_a_measured_device_is_a_description(work, llama):
    plan, device = work.compile(llama, seq_len=256, mesh="sp=2"), work.path("cpu.json")
    device.write_text(run("sprun", "measure", plan).stdout)
    assert json.loads(device.read_text())["rates"]["matmul"] > 0
    summary = run("spcc", llama, "-o", plan, seq_len=256, device=device).stdout
    assert f"predicted for {device}" in summary


def test_traffic_counts_what_recomputation_adds(work):
    """Each layer's two norms run again, and each reads and writes the stream."""
    keys = {**LLAMA_8B, "num_hidden_layers": 2}
    job = {"seq_len": 1024, "device": "h100"}
    plain = report_on(work, keys, recompute="none", **job)["traffic"]
    again = report_on(work, keys, recompute="layer", **job)["traffic"]
    assert again["launches"] >= plain["launches"] + 4
    assert again["bytes"] >= plain["bytes"] + 4 * 2 * (1024 * 4096 * 2)
