"""The ways to save memory, and configs to try them on at full size."""

import json

from harness.programs import run

SAVINGS = {
    "plain": {"recompute": "none"},
    "cheap": {"recompute": "cheap"},
    "tiled": {"recompute": "none", "mlp_tile": 12},
    "all": {"recompute": "layer", "keep_attention": 1, "mlp_tile": 12, "offload": True},
}
LLAMA_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
}
LLAMA_70B = {
    **LLAMA_8B,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_attention_heads": 64,
    "num_hidden_layers": 80,
}


def write_config(work, keys):
    config = work.path("model.json")
    config.write_text(json.dumps(keys))
    return config


def report_on(work, keys, **options):
    report = work.path("report.json")
    run("spcc", write_config(work, keys), report=report, **options)
    return json.loads(report.read_text())
