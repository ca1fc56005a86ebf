"""Qwen3.5, Qwen3-Next and LFM2, against transformers on each document alone."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.models.qwen3_5 import modeling_qwen3_5

from harness import adapters, families, reference, wrappers
from harness.families import check, edit_config, load, make_data
from harness.models import make_records
from harness.programs import refused, run
from harness.recurrent import CONFIGS, LENGTHS, make_model
from harness.reference import assert_same_tensors
from harness.savings import report_on

RECORDS = make_records(LENGTHS, ignored=0.3)
MESHES = {
    "one": {"mesh": "dp=1"},
    "sp4": {"mesh": "sp=4"},
    "all": {"mesh": "sp=2,tp=2", "zero": 3, "recompute": "layer"},
}
QUICK = [
    ("qwen3_5", "all"),
    ("qwen3_5_text", "one"),
    ("qwen3_5_moe", "sp4"),
    ("qwen3_next", "all"),
    ("lfm2", "all"),
]
CASES = [
    pytest.param(*case, marks=[] if case in QUICK else pytest.mark.long)
    for case in ((family, mesh) for family in CONFIGS for mesh in MESHES)
]


@pytest.mark.parametrize(("family", "mesh"), CASES)
def test_gradients_and_the_export(work, family, mesh):
    folder = make_model(work.path("model"), family)
    training = check(work, folder, records=RECORDS, seq_len=256, **MESHES[mesh])
    assert_same_tensors(training.weights, load_file(folder / "model.safetensors"))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("lfm2", {"mesh": "sp=3", "seq_len": 66}),
        ("qwen3_5_text", {"mesh": "sp=8", "micro_batch": 2, "overlap": 2}),
        (
            "qwen3_5_text",
            {"overlap": 2, "recompute": "layer", "offload": True, "mlp_tile": 16},
        ),
    ],
    ids=["padded channels", "more ranks than heads", "every saving"],
)
def test_other_meshes(work, family, options):
    check(work, make_model(work.path("model"), family), **options)


def test_heads_that_forget_at_once(work, monkeypatch):
    """transformers' chunked form loses digits here, so its loop is the reference."""
    loop = modeling_qwen3_5.torch_recurrent_gated_delta_rule
    monkeypatch.setattr(modeling_qwen3_5, "torch_chunk_gated_delta_rule", loop)
    folder = make_model(work.path("model"), "qwen3_5_text", fastest_rate=1000)
    check(work, folder, records=RECORDS, seq_len=256, mesh="dp=1")


def test_tp_that_does_not_divide_the_key_heads(work):
    folder = make_model(work.path("model"), "qwen3_5_text", linear_num_key_heads=3)
    check(work, folder, mesh="tp=2", recompute="cheap")


@pytest.mark.parametrize(("family", "task"), [("qwen3_5", "reward"), ("lfm2", "dpo")])
def test_each_answer_goes_on_from_its_prompt(work, family, task):
    folder = make_model(work.path("model"), family, task)
    training = check(work, folder, task, seq_len=128, mesh="sp=2")
    exported, source = load(training.out, task), load(folder, task)
    assert exported.config.architectures == source.config.architectures


@pytest.mark.parametrize(
    "family",
    [
        "qwen3_5",
        *(pytest.param(x, marks=pytest.mark.long) for x in ("qwen3_next", "lfm2")),
    ],
)
def test_lora_and_the_merged_export(work, family):
    base = make_model(work.path("model"), family)
    plan, adapter = adapters.check(work, base, "lm", mesh="tp=2", lora_rank=3)
    merged = work.train(plan, make_data("lm"), weights=adapter, lr=0, merge_lora=True)
    expected = adapters.load_adapter(adapter, base, "lm").merge_and_unload()
    reference.assert_tensors_close(
        load(merged.out).state_dict(), expected.state_dict(), 1e-6
    )


@pytest.mark.parametrize(("family", "dtype"), [("qwen3_5", "bf16"), ("lfm2", "f32")])
def test_one_document_changes_no_bit_of_another(work, family, dtype):
    folder = make_model(work.path("model"), family)
    plan = work.compile(folder, seq_len=512, dtype=dtype, mesh="sp=2")
    records, others = make_records(LENGTHS), make_records(LENGTHS, seed=1)
    _, before = work.evaluate(plan, records)
    changed = [0, 2, 6]
    for index in changed:
        records[index] = others[index]
    _, after = work.evaluate(plan, records)
    assert [i for i, score in enumerate(after) if score != before[i]] == changed


def test_a_text_model_under_its_wrappers_names(work):
    """As transformers saves one that it loaded from a whole model."""
    whole = make_model(work.path("whole"), "qwen3_5_moe")
    folder = work.path("model")
    transformers.AutoModelForCausalLM.from_pretrained(whole).save_pretrained(folder)
    weights = load_file(folder / "model.safetensors")
    assert "model.language_model.norm.weight" in weights
    weights["mtp.fc.weight"] = torch.randn(4, 3)
    save_file(weights, folder / "model.safetensors")
    assert_same_tensors(check(work, folder, mesh="sp=2", ep=2).weights, weights)


def test_the_older_keys_of_lfm2(work):
    folder = make_model(work.path("model"), "lfm2", tie_word_embeddings=False)
    older = {"full_attn_idxs": [1], "tie_embedding": False, "block_ff_dim": 72}
    newer = ["layer_types", "tie_word_embeddings", "intermediate_size"]
    check(work, edit_config(folder, drop=newer, **older), mesh="dp=1")


@pytest.mark.parametrize("family", CONFIGS)
def test_a_missing_key_takes_the_default_of_its_family(work, family):
    config, report = work.path("config.json"), work.path("report.json")
    config.write_text(json.dumps({"model_type": family}))
    run("spcc", config, seq_len=64, report=report)
    if "text_config" in CONFIGS[family]:
        expected = wrappers.count_text_parameters(config)
    else:
        with torch.device("meta"):
            defaults = transformers.AutoConfig.for_model(family)
            expected = families.CLASSES["lm"].from_config(defaults).num_parameters()
    assert json.loads(report.read_text())["parameters"] == expected


@pytest.mark.parametrize(
    "mask", [{"causal": False}, {"startend_row_indices": [[2], [2], [3]]}], ids=str
)
def test_a_records_own_mask_is_refused(work, mask):
    plan = work.compile(make_model(work.path("model"), "lfm2"))
    data = work.data([{"input_ids": [1, 2]}, {"input_ids": [1, 2, 3], **mask}])
    message = refused("sprun", "eval", plan, data=data)
    assert ":2: brings its own mask, which the model's recurrent layers" in message


def test_the_27b_fits_eight_h100s_at_128k(work):
    sizes = {"hidden_size": 5120, "intermediate_size": 17408, "num_hidden_layers": 64}
    heads = {"num_attention_heads": 24, "linear_num_value_heads": 48}
    job = {"seq_len": 131072, "mesh": "sp=8", "device": "h100", "overlap": 0}
    savings = {"zero": 3, "recompute": "layer", "mlp_tile": 4096, "offload": True}
    report = report_on(
        work, {"model_type": "qwen3_5_text", **sizes, **heads}, **job, **savings
    )
    assert report["parameters"] == 26_895_998_464
    assert (
        report["memory"]["device_bytes"] + report["memory"]["reserve_bytes"]
        < 79 * 2**30
    )
