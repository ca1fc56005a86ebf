"""Gemma 4, DeepSeek-V3 and GLM-4.7-Flash, against transformers."""

import json
import re
from typing import Any

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from harness import adapters, expert_adapters, families, reference
from harness.families import check, edit_config, load, make_data
from harness.heads import CONFIGS, make_model
from harness.models import make_records
from harness.programs import Workspace, run
from harness.wrappers import read_config

RECORDS = make_data("lm")
MESHES: dict[str, dict[str, Any]] = {
    "one": {"mesh": "dp=1"},
    "sp4": {"mesh": "sp=4"},
    "lean": {"mesh": "sp=2,tp=2", "zero": 3, "recompute": "layer"},
    "leanest": {
        "mesh": "sp=2,tp=2",
        "zero": 3,
        "recompute": "layer",
        "offload": True,
        "mlp_tile": 16,
        "overlap": 2,
    },
    "groups": {"mesh": "sp=2", "micro_batch": 2, "recompute": "cheap", "overlap": 2},
    "padded": {"mesh": "sp=3", "seq_len": 66, "zero": 2},
}
QUICK = [
    *((kind, "lm", "lean") for kind in CONFIGS),
    ("gemma4-small", "lm", "sp4"),
    ("gemma4-small", "dpo", "leanest"),
    ("deepseek_v3", "lm", "one"),
]
CASES = [
    pytest.param(*case, marks=[] if case in QUICK else pytest.mark.long)
    for kind in CONFIGS
    for case in [*((kind, "lm", mesh) for mesh in MESHES), (kind, "dpo", "leanest")]
]


def quick_and_long(*quick: str) -> list[Any]:
    return [
        pytest.param(kind, marks=[] if kind in quick else pytest.mark.long)
        for kind in CONFIGS
    ]


@pytest.mark.parametrize(("kind", "task", "mesh"), CASES)
def test_gradients_and_the_export(
    work: Workspace, kind: str, task: str, mesh: str
) -> None:
    folder = make_model(work.path("model"), kind, task)
    training = check(work, folder, task, **MESHES[mesh])
    exported, source = load(training.out), load(folder)
    assert exported.config.architectures == source.config.architectures
    reference.assert_tensors_close(exported.state_dict(), source.state_dict(), 0)


@pytest.mark.parametrize("kind", quick_and_long())
def test_documents_around_the_size_of_a_tile(work: Workspace, kind: str) -> None:
    records = make_records([1, 2, 63, 64, 65, 200])
    check(work, make_model(work.path("model"), kind), records=records, seq_len=256)


@pytest.mark.parametrize("kind", quick_and_long("gemma4-small", "deepseek_v3"))
def test_lora_and_the_merged_export(work: Workspace, kind: str) -> None:
    base = make_model(work.path("model"), kind)
    plan, adapter = adapters.check(work, base, "lm", mesh="tp=2", lora_rank=3)
    adapted = {
        name.rpartition(".lora_")[0] for name in load_file(adapter / adapters.WEIGHTS)
    }
    attention = {
        f"base_model.model.{name}"
        for name, module in load(base).named_modules()
        if "self_attn" in name and isinstance(module, torch.nn.Linear)
    }
    assert attention <= adapted
    merged = work.train(plan, RECORDS, weights=adapter, lr=0, merge_lora=True)
    expected = adapters.load_adapter(adapter, base, "lm").merge_and_unload()
    reference.assert_tensors_close(
        load(merged.out).state_dict(), expected.state_dict(), 1e-6
    )


@pytest.mark.parametrize("kind", ["gemma4-experts", "glm4_moe_lite"])
@pytest.mark.long
def test_expert_parallelism_with_rows_of_padding(work: Workspace, kind: str) -> None:
    folder = make_model(work.path("model"), kind)
    check(work, folder, records=make_records([9]), micro_batch=2, mesh="sp=4", ep=4)


@pytest.mark.long
def test_lora_on_gemmas_experts(work: Workspace) -> None:
    base = make_model(work.path("model"), "gemma4-experts")
    matrices = "experts.gate_up_proj,experts.down_proj"
    expert_adapters.check(work, base, "lm", lora_rank=3, lora_parameters=matrices)


@pytest.mark.parametrize("kind", quick_and_long())
def test_one_document_changes_no_bit_of_another(work: Workspace, kind: str) -> None:
    folder, lengths = make_model(work.path("model"), kind), [63, 2, 65, 64, 130]
    plan = work.compile(folder, seq_len=512, dtype="bf16", mesh="sp=2")
    records = make_records(lengths)
    _, before = work.evaluate(plan, records)
    records[2] = make_records(lengths, seed=1)[2]
    _, after = work.evaluate(plan, records)
    assert [index for index, own in enumerate(after) if own != before[index]] == [2]


@pytest.mark.parametrize("task", ["lm", "dpo"])
@pytest.mark.parametrize("kind", CONFIGS)
def test_each_decoder_layer_is_a_layer_of_the_graph(
    work: Workspace, kind: str, task: str
) -> None:
    config = work.path("config.json")
    config.write_text(json.dumps(CONFIGS[kind]))
    options = {"task": task, "seq_len": 64, "mesh": "sp=2,tp=2", "recompute": "layer"}
    graph = run("spcc", config, emit="partition", **options).stdout
    owners = [
        set(re.findall(r'parameter <"model\.((?:layers\.\d+)?)\S*_proj\S*"', body))
        for body in graph.split("graph.layer ")[1:]
        if not body.startswith("outer")
    ]
    expected = [
        {f"layers.{index}"} for index in range(CONFIGS[kind]["num_hidden_layers"])
    ]
    assert owners == expected * (2 if task == "dpo" else 1)


def test_the_wrapper_keeps_its_tower_and_unused_projections(work: Workspace) -> None:
    folder = make_model(work.path("model"), "gemma4-small", is_wrapped=True)
    source = load_file(folder / "model.safetensors")
    source["model.language_model.layers.5.self_attn.k_proj.weight"] = torch.randn(
        16, 48
    )
    save_file(source, folder / "model.safetensors")
    training = check(work, folder, mesh="tp=2")
    assert any("vision_tower" in name for name in source)
    reference.assert_tensors_close(training.weights, source, 0)
    assert read_config(training.out) == read_config(folder)
    load(training.out)


@pytest.mark.long
def test_an_adapter_loads_on_the_wrapper(work: Workspace) -> None:
    base = make_model(work.path("model"), "gemma4-small", is_wrapped=True)
    adapters.check(work, base, "lm", mesh="sp=2", lora_rank=3)


def test_one_plan_takes_both_spellings_of_gemmas_heads(work: Workspace) -> None:
    folder = make_model(work.path("model"), "gemma4-large")
    assert "per_layer_config" in read_config(folder)
    released = work.path("config.json")
    released.write_text(json.dumps(CONFIGS["gemma4-large"]))
    plan = work.compile(released, seq_len=64)
    training = work.train(plan, RECORDS, weights=folder, global_batch=4, lr=0)
    families.assert_step_matches(training, load(training.out), "lm", RECORDS)


def test_new_tokens_get_an_embedding_for_each_layer(work: Workspace) -> None:
    folder, records = (
        make_model(work.path("model"), "gemma4-small"),
        make_records([40], 70),
    )
    plan = work.compile(folder, seq_len=64, vocab_size=70)
    training = work.train(plan, records, lr=0)
    model = load(training.out)
    assert len(model.model.embed_tokens_per_layer.weight) == 70
    families.assert_step_matches(training, model, "lm", records)


def test_plain_queries_and_rope_by_halves(work: Workspace) -> None:
    keys = {"q_lora_rank": None, "rope_interleave": False}
    folder = make_model(work.path("model"), "deepseek_v3", "reward", **keys)
    check(work, folder, "reward", mesh="tp=2")


def test_longer_rope_also_scales_deepseeks_scores(work: Workspace) -> None:
    folder = make_model(work.path("model"), "deepseek_v3")
    plan = work.compile(
        folder, seq_len=64, rope_scaling='{"rope_type": "yarn", "factor": 9}'
    )
    training = work.train(plan, RECORDS, global_batch=4, lr=0)
    model = load(training.out)
    assert model.config.rope_parameters["factor"] == 9
    families.assert_step_matches(training, model, "lm", RECORDS)


def test_deepseek_keeps_its_layer_for_multi_token_prediction(work: Workspace) -> None:
    folder = make_model(work.path("model"), "deepseek_v3")
    source = load_file(folder / "model.safetensors")
    source["model.layers.2.eh_proj.weight"] = torch.randn(3, 5)
    save_file(source, folder / "model.safetensors")
    remote = {"AutoModelForCausalLM": "modeling_deepseek.DeepseekV3ForCausalLM"}
    plan = work.compile(edit_config(folder, auto_map=remote), seq_len=64)
    training = work.train(plan, RECORDS, lr=0)
    reference.assert_tensors_close(training.weights, source, 0)
    assert "auto_map" not in read_config(training.out)


@pytest.mark.parametrize(
    "family", ["gemma4_text", "gemma4", "deepseek_v3", "glm4_moe_lite"]
)
def test_a_missing_key_takes_the_default_of_its_family(
    work: Workspace, family: str
) -> None:
    config, report = work.path("config.json"), work.path("report.json")
    config.write_text(json.dumps({"model_type": family}))
    run("spcc", config, seq_len=64, report=report)
    with torch.device("meta"):
        defaults = transformers.AutoConfig.for_model(family)
        model = families.choose_class("lm", family == "gemma4").from_config(defaults)
    assert json.loads(report.read_text())["parameters"] == model.num_parameters()


@pytest.mark.parametrize("family", ["gemma4_text", "deepseek_v3", "glm4_moe_lite"])
def test_a_config_with_only_its_sizes(work: Workspace, family: str) -> None:
    """The defaults that no shape shows, and the start of random weights."""
    keys = {
        "model_type": family,
        "vocab_size": 67,
        "vocab_size_per_layer_input": 67,
        "hidden_size": 32,
        "intermediate_size": 24,
        "moe_intermediate_size": 8,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 64,
        "global_head_dim": 16,
        "n_routed_experts": None if family == "gemma4_text" else 32,
        "initializer_range": 0.1,
    }
    config = work.path("config.json")
    config.write_text(json.dumps(keys))
    plan = work.compile(config, seq_len=64)
    training = work.train(plan, RECORDS, init="random", global_batch=4, lr=0)
    families.assert_step_matches(training, load(training.out), "lm", RECORDS)
    for name, tensor in training.weights.items():
        assert (tensor == 1).all() == name.endswith(("norm.weight", "layer_scalar")), (
            name
        )
