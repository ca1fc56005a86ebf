"""What cannot be compiled is refused by name."""

import json

import pytest

from harness.programs import refused


@pytest.mark.parametrize(
    ("family", "keys", "options", "words"),
    [
        ("dbrx", {}, {}, ['"dbrx"', "Supported: bert, "]),
        ("qwen3", {"num_experts": 8}, {}, ["mixtures of experts"]),
        ("llama", {"final_logit_softcapping": 30}, {}, ["soft caps"]),
        ("gpt2", {"quantization_config": {"bits": 4}}, {}, ["quantised", "FP8"]),
        ("bert", {"auto_map": {"AutoModelForMaskedLM": "a.B"}}, {}, ["remote code"]),
        ("bert", {}, {}, ["no task lm", "mlm or classify"]),
        (
            "gpt2",
            {},
            {"task": "mlm"},
            ["no task mlm", "lm, reward, dpo, rl or distill"],
        ),
        ("bert", {"is_decoder": True}, {"task": "mlm"}, ["is_decoder"]),
        (
            "bert",
            {"position_embedding_type": "relative_key"},
            {"task": "mlm"},
            ["absolute"],
        ),
        ("bert", {"num_labels": 1}, {"task": "classify"}, ["--num-labels"]),
        ("bert", {"problem_type": "regression"}, {"task": "classify"}, ["regression"]),
        ("llama", {"is_causal": False}, {}, ["is_causal is false"]),
        (
            "llama",
            {},
            {"rope_scaling": '{"type": "yarn", "factr": 2}'},
            ["Did you mean 'factor'"],
        ),
        ("bert", {}, {"task": "classify", "label_names": "a,a"}, ["empty or repeated"]),
        ("gpt2", {"n_head": 7}, {}, ["n_head is 7"]),
        ("gpt2", {"activation_function": "mish"}, {}, ['"mish"', "gelu_new"]),
        ("gpt2", {"attn_pdrop": 1}, {}, ["attn_pdrop is 1"]),
        ("gpt2", {}, {"rope_theta": 5}, ["--rope-theta", "no RoPE"]),
        ("mistral", {"sliding_window": 0}, {}, ["sliding_window is 0"]),
        ("qwen2", {"layer_types": ["full_attention"]}, {}, ["must list the 32 layers"]),
        (
            "qwen2",
            {"layer_types": ["linear_attention"] * 32},
            {},
            ['"linear_attention" is not'],
        ),
        ("llama", {}, {"rope_scaling": "yarn"}, ["--rope-scaling", "not valid JSON"]),
        (
            "llama",
            {},
            {"rope_scaling": '{"factor": 2}'},
            ["--rope-scaling: has no rope_type"],
        ),
        (
            "llama",
            {},
            {"rope_scaling": '{"type": "yarn"}'},
            ["--rope-scaling", "factor is missing"],
        ),
        (
            "llama",
            {},
            {"rope_scaling": '{"type": "dynamic"}'},
            ["--rope-scaling", "longrope, yarn"],
        ),
    ],
    ids=str,
)
def test_a_refusal(work, family, keys, options, words):
    config, plan = work.path("model.json"), work.path("job.plan")
    config.write_text(json.dumps({"model_type": family, **keys}))
    message = refused("spcc", config, "-o", plan, seq_len=8, **options)
    assert [word for word in words if word not in message] == [], message
    assert not plan.exists()
