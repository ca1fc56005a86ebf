"""Experts load from each layout that checkpoints have, and are exported in it."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from harness import families, reference
from harness.experts import make_model
from harness.families import edit_config, load, make_data
from harness.programs import refused, run

RECORDS = make_data("lm")
EXPERT = "model.layers.1.mlp.experts.5.up_proj.weight"


def read(folder):
    return load_file(folder / "model.safetensors")


def rewrite(folder, change):
    weights = read(folder)
    change(weights)
    weights = {name: tensor.contiguous() for name, tensor in weights.items()}
    save_file(weights, folder / "model.safetensors")
    return folder


def assert_round_trip(work, folder, **options):
    training = families.check(work, folder, **{"mesh": "sp=2,tp=2", "ep": 2, **options})
    reference.assert_tensors_close(training.weights, read(folder), 0)
    load(training.out)


@pytest.mark.parametrize(
    ("family", "is_fused", "sign"),
    [
        ("qwen3_moe", False, "experts.7.down_proj.weight"),
        ("qwen3_moe", True, "experts.down_proj"),
        ("mixtral", False, "block_sparse_moe.experts.7.w2.weight"),
        ("mixtral", True, "mlp.experts.down_proj"),
        ("glm4_moe", False, "experts.7.down_proj.weight"),
        ("gpt_oss", True, "experts.down_proj"),
    ],
)
def test_the_export_has_the_layout_of_its_source(work, family, is_fused, sign):
    folder = make_model(work.path("model"), family, is_fused=is_fused)
    assert any(name.endswith(sign) for name in read(folder))
    assert_round_trip(work, folder)


def test_qwen3_vl_has_its_experts_transposed_on_the_hub(work):
    def transpose(weights):
        for name in [name for name in weights if ".experts." in name]:
            weights[name] = weights[name].mT

    folder = make_model(work.path("model"), "qwen3_vl_moe", is_fused=True)
    assert_round_trip(work, rewrite(folder, transpose), zero=3)


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_experts_that_are_larger_than_a_chunk_of_the_export(work, family):
    sizes = {"intermediate_size": 22000, "num_local_experts": 2}
    folder = make_model(
        work.path("model"), family, num_hidden_layers=1, num_experts_per_tok=1, **sizes
    )
    plan = work.compile(folder, mesh="sp=2", ep=2)
    training = work.train(plan, RECORDS[3:4], lr=0)
    reference.assert_tensors_close(training.weights, read(folder), 0)


def test_a_checkpoint_exports_what_its_run_does(work):
    plan = work.compile(make_model(work.path("model"), "mixtral"), mesh="sp=2", ep=2)
    training = work.train(plan, RECORDS[1:3], lr=0.01, steps=2, save_every=2)
    out = work.path("export")
    run("sprun", "export", plan, checkpoint=training.out, out=out)
    reference.assert_tensors_close(read(out), training.weights, 0)


def test_glm_keeps_its_layer_for_multi_token_prediction(work):
    extra = {"model.layers.3.eh_proj.weight": torch.randn(3, 5)}
    folder = make_model(work.path("model"), "glm4_moe")
    rewrite(folder, lambda weights: weights.update(extra))
    training = work.train(work.compile(folder, seq_len=64), RECORDS, lr=0)
    reference.assert_tensors_close(training.weights, read(folder), 0)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda w: w.pop(EXPERT), f"the weights have no tensor {EXPERT}"),
        (
            lambda w: w.update({EXPERT: w[EXPERT].T}),
            f"{EXPERT} has shape [48, 40], but the plan needs [40, 48]",
        ),
        (lambda w: w.update({EXPERT: w[EXPERT].int()}), f"{EXPERT} is I32"),
    ],
    ids=["missing", "shape", "type"],
)
def test_a_bad_expert_is_named(work, change, words):
    folder = rewrite(make_model(work.path("model"), "qwen3_moe"), change)
    assert words in refused("sprun", "eval", work.compile(folder), data="-")


GATE_UP = "model.layers.0.mlp.experts.gate_up_proj"


@pytest.fixture
def mxfp4(work):
    """A quantised gpt-oss, and one with the weights that it stands for.

    Its down projections are square, as the released ones are.
    """
    wide = make_model(
        work.path("wide"), "gpt_oss", hidden_size=64, intermediate_size=64
    )
    folder = shutil.copytree(wide, work.path("model"))
    widened = {}

    def quantise(weights):
        for name in [name for name in weights if name.endswith("_proj")]:
            experts, columns, rows = weights.pop(name).shape
            grid = (experts, rows, columns // 32)
            blocks = torch.randint(256, (*grid, 16), dtype=torch.uint8)
            scales = torch.randint(121, 125, grid, dtype=torch.uint8)
            weights.update({f"{name}_blocks": blocks, f"{name}_scales": scales})
            widened[name] = convert_moe_packed_tensors(blocks, scales).float()

    rewrite(folder, quantise)
    rewrite(wide, lambda weights: weights.update(widened))
    return edit_config(folder, quantization_config={"quant_method": "mxfp4"}), wide


def test_mxfp4_is_widened_and_exported_in_bf16(work, mxfp4):
    folder, wide = mxfp4
    plan = work.compile(folder, seq_len=64, mesh="sp=2,tp=2", ep=2)
    training = work.train(plan, RECORDS, global_batch=4, lr=0)
    families.assert_step_matches(training, load(wide), "lm", RECORDS)

    config = json.loads((training.out / "config.json").read_text())
    assert "quantization_config" not in config and config["dtype"] == "bfloat16"
    expected = {name: tensor.bfloat16() for name, tensor in read(wide).items()}
    assert {tensor.dtype for tensor in training.weights.values()} == {torch.bfloat16}
    reference.assert_tensors_close(training.weights, expected, 0)
    load(training.out)


@pytest.mark.parametrize(
    ("ending", "tensor", "words"),
    [
        ("_scales", None, f"has no {GATE_UP}_scales to widen it with"),
        (
            "_scales",
            torch.zeros(8, 128, 2),
            "but its blocks need U8 of shape [8, 128, 2]",
        ),
        (
            "_blocks",
            torch.zeros(8, 128, 32).byte(),
            "MXFP4 has rows of blocks of 16 U8",
        ),
        ("", torch.zeros(1), f"is also stored as {GATE_UP}"),
    ],
    ids=["no scales", "bad scales", "bad blocks", "twice"],
)
def test_bad_mxfp4_is_refused(work, mxfp4, ending, tensor, words):
    def spoil(weights):
        weights[GATE_UP + ending] = tensor
        if tensor is None:
            del weights[GATE_UP + ending]

    folder = rewrite(mxfp4[0], spoil)
    assert words in refused("sprun", "eval", work.compile(folder), data="-")
