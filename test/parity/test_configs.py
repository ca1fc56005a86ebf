"""What a Llama config can say, and how its weights can be stored."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from harness import reference
from harness.models import make_llama, make_records

RECORDS = make_records([60, 41, 17, 6], ignored=0.3)
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 48,
}


def check(work, model, mesh="sp=2,tp=2"):
    plan = work.compile(model, seq_len=64, mesh=mesh)
    training = work.train(plan, RECORDS, global_batch=3)
    reference.assert_first_step_matches(training, model, RECORDS)
    return training


@pytest.mark.parametrize(
    "overrides",
    [
        {"tie_word_embeddings": True},
        {"pad_token_id": RECORDS[0]["input_ids"][3]},
        {"pad_token_id": RECORDS[0]["input_ids"][3], "tie_word_embeddings": True},
        {"attention_bias": True, "mlp_bias": True},
        {"attention_bias": True, "num_key_value_heads": 1},
        {"head_dim": 64},
        {"head_dim": None, "hidden_size": 48},
        {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 70.0}},
        {"rope_parameters": LLAMA3, "head_dim": 16},
    ],
    ids=lambda overrides: "+".join(overrides),
)
def test_config(work, overrides):
    check(work, make_llama(work.path("model"), **overrides))


def test_the_older_spelling_of_rope(work):
    model = make_llama(work.path("model"), rope_parameters=LLAMA3, head_dim=16)
    plan_for_newer = work.compile(model, seq_len=64)
    config = json.loads((model / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    (model / "config.json").write_text(json.dumps(config))

    assert work.compile(model, seq_len=64).read_bytes() == plan_for_newer.read_bytes()
    check(work, model, mesh="dp=1")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shard_size", ["20KB", "1GB"])
def test_export_keeps_the_source_type(work, llama, dtype, shard_size):
    source = work.path("source")
    model = reference.load(llama).to(dtype)
    model.save_pretrained(source, max_shard_size=shard_size)
    assert (source / "model.safetensors").exists() == (shard_size == "1GB")
    (source / "tokenizer.json").write_text("{}")
    (source / "notes.md").write_text("not part of the model")

    plan = work.compile(source, seq_len=64, mesh="tp=4")
    training = work.train(plan, RECORDS, global_batch=3, lr=0)
    reference.assert_first_step_matches(training, source, RECORDS)

    exported, report = AutoModelForCausalLM.from_pretrained(
        training.out, output_loading_info=True
    )
    assert not any(report.values())
    assert {tensor.dtype for tensor in training.weights.values()} == {dtype}
    reference.assert_tensors_close(exported.state_dict(), model.state_dict(), 0)
    assert (training.out / "tokenizer.json").exists()
    assert not (training.out / "notes.md").exists()


def test_a_tied_tensor_under_its_other_name(work):
    model = make_llama(work.path("model"), tie_word_embeddings=True)
    expected = reference.mean_loss(reference.load(model), RECORDS)
    weights = load_file(model / "model.safetensors")
    weights["lm_head.weight"] = weights.pop("model.embed_tokens.weight")
    save_file(weights, model / "model.safetensors")
    summary, _ = work.evaluate(work.compile(model, seq_len=64), RECORDS)
    assert summary["loss"] == pytest.approx(expected, rel=1e-4)


def test_random_weights_load_in_transformers(work, llama):
    config = work.path("lone.json")
    config.write_bytes((llama / "config.json").read_bytes())
    plan = work.compile(config, seq_len=64, mesh="tp=2")
    training = work.train(plan, RECORDS, init="random", global_batch=3, lr=0)
    reference.assert_first_step_matches(training, training.out, RECORDS)
    weights = training.weights
    assert weights["lm_head.weight"].std() == pytest.approx(0.02, rel=0.05)
    assert (weights["model.norm.weight"] == 1).all()


def test_an_emitted_graph_trains_to_the_same_bits(work, llama):
    options = {"seq_len": 64, "mesh": "sp=2", "dtype": "bf16"}
    graph = work.compile(llama, emit="graph", **options)
    graph = graph.rename(graph.with_suffix(".mlir"))
    direct, again = (
        work.train(work.compile(model, **options), RECORDS, lr=1e-2)
        for model in (llama, graph)
    )
    reference.assert_tensors_close(again.weights, direct.weights, 0)
