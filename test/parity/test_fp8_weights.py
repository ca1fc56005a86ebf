"""Checkpoints in FP8, against the same weights widened by PyTorch."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness import experts, families, reference
from harness.families import edit_config, load, make_data, make_model
from harness.programs import refused
from harness.wrappers import make_wrapper, read_config


def compressed(strategy, **keys):
    weights = {"type": "float", "num_bits": 8, "symmetric": True, "strategy": strategy}
    return {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "config_groups": {
            "group_0": {"targets": ["Linear"], "weights": weights | keys}
        },
    }


def fp8(block, **keys):
    return {"quant_method": "fp8", "weight_block_size": block, **keys}


def widen(values, scales, block):
    for dim, size in enumerate(block):
        scales = (
            scales.float()
            .repeat_interleave(size, dim)
            .narrow(dim, 0, values.shape[dim])
        )
    return values.float() * scales


def quantise(
    folder,
    config,
    block,
    suffix="_scale_inv",
    shape=None,
    dtype=torch.float8_e4m3fn,
    scale_dtype=torch.float32,
):
    """Returns a quantised copy, and leaves in `folder` the weights that it stands for.

    `block` may have None for a whole side.
    """
    copy = shutil.copytree(folder, folder.with_name("quantised"))
    wide, stored = load_file(folder / "model.safetensors"), {}
    torch.manual_seed(1)
    for name, weight in wide.items():
        stored[name] = weight
        if weight.ndim != 2 or not name.endswith(("_proj.weight", "c_attn.weight")):
            continue
        sides = [size or whole for size, whole in zip(block, weight.shape, strict=True)]
        grid = [
            -(-whole // size) for size, whole in zip(sides, weight.shape, strict=True)
        ]
        scales = (2 ** (-3 - 4 * torch.rand(grid))).to(scale_dtype)
        stored[name] = (weight / widen(torch.ones_like(weight), scales, sides)).to(
            dtype
        )
        stored[name + suffix] = scales if shape is None else scales.reshape(shape)
        stored[name.replace(".weight", ".activation_scale")] = torch.tensor(0.5)
        wide[name] = widen(stored[name], scales, sides)
    save_file(wide, folder / "model.safetensors")
    save_file(stored, copy / "model.safetensors")
    return edit_config(copy, quantization_config=config)


def check_widened(work, folder, quantised, **options):
    plan, records = work.compile(quantised, seq_len=64, **options), make_data("lm")
    training = work.train(plan, records, global_batch=4, lr=0)
    model = load(folder)
    families.assert_step_matches(training, model, "lm", records)

    assert read_config(training.out) == read_config(folder) | widened_keys(folder)
    stored = load_file(quantised / "model.safetensors")
    exported, wide = training.weights, load_file(folder / "model.safetensors")
    assert exported.keys() == wide.keys()
    for name, weight in wide.items():
        is_kept = "vision" in name or "projector" in name
        is_unchanged = is_kept and stored[name].dtype == torch.float32
        assert torch.equal(
            exported[name], weight if is_unchanged else weight.bfloat16()
        ), name
        assert exported[name].dtype == (
            torch.float32 if is_unchanged else torch.bfloat16
        )
    return plan, training


def widened_keys(folder):
    sections = {k: v for k, v in read_config(folder).items() if k.endswith("_config")}
    return {"dtype": "bfloat16"} | {
        name: keys | {"dtype": "bfloat16"}
        for name, keys in sections.items()
        if "dtype" in keys
    }


@pytest.mark.parametrize(
    ("family", "config", "form", "options"),
    [
        # The blocks divide neither the matrices nor the ranks' parts of them.
        ("llama", fp8([20, 12]), {"block": [20, 12]}, {"mesh": "sp=2,tp=2", "zero": 3}),
        ("gpt2", fp8([20, 12]), {"block": [20, 12]}, {"mesh": "tp=2"}),
        (
            "llama",
            fp8([8, 16], scale_fmt="ue8m0"),
            {"block": [8, 16], "scale_dtype": torch.float8_e8m0fnu},
            {},
        ),
        (
            "qwen3",
            compressed("channel"),
            {"block": [1, None], "suffix": "_scale", "scale_dtype": torch.bfloat16},
            {"mesh": "tp=4"},
        ),
        (
            "llama",
            compressed("tensor"),
            {
                "block": [None, None],
                "suffix": "_scale",
                "shape": [1],
                "dtype": torch.float8_e5m2,
            },
            {},
        ),
        (
            "llama",
            compressed("block", block_structure=[16, 8]),
            {"block": [16, 8], "suffix": "_scale"},
            {},
        ),
    ],
    ids=["block", "transposed", "exponents", "row", "e5m2", "compressed-block"],
)
def test_gradients_and_the_export(work, family, config, form, options):
    folder = make_model(work.path("model"), family)
    check_widened(work, folder, quantise(folder, config, **form), **options)


def test_a_wrapper_with_a_scale_for_each_tensor(work):
    folder = make_wrapper(work.path("model"), "mistral3")
    config = fp8(None, activation_scheme="static")
    quantised = quantise(folder, config, [None, None], shape=[])
    plan, training = check_widened(work, folder, quantised, mesh="tp=2")
    # The same plan takes the export.
    summary, _ = work.evaluate(plan, make_data("lm"), weights=training.out)
    expected = reference.mean_loss(load(training.out), make_data("lm"))
    assert summary["loss"] == pytest.approx(expected, rel=1e-4)


def test_transformers_widens_to_the_same_weights(work):
    folder = make_model(work.path("model"), "llama")
    quantised = quantise(folder, fp8([8, 8], dequantize=True), [8, 8])
    theirs = families.CLASSES["lm"].from_pretrained(quantised, dtype=torch.float32)
    reference.assert_tensors_close(theirs.state_dict(), load(folder).state_dict(), 0)


def test_every_value_of_fp8(work):
    folder = make_model(work.path("model"), "llama")
    quantised = quantise(folder, fp8(None), [None, None])
    stored = load_file(quantised / "model.safetensors")
    for index, dtype in enumerate([torch.float8_e4m3fn, torch.float8_e5m2]):
        stored[f"mtp.{index}"] = torch.arange(256).byte().view(dtype).reshape(16, 16)
        stored[f"mtp.{index}_scale_inv"] = torch.tensor(2.0)
    save_file(stored, quantised / "model.safetensors")
    exported = work.train(work.compile(quantised), make_data("lm"), lr=0).weights
    for name in ("mtp.0", "mtp.1"):
        expected = 2 * stored[name].bfloat16()
        torch.testing.assert_close(
            exported[name], expected, rtol=0, atol=0, equal_nan=True
        )


def test_an_adapter_leaves_its_model_quantised(work):
    folder = make_model(work.path("model"), "llama")
    plan = work.compile(quantise(folder, fp8([8, 8]), [8, 8]), seq_len=64, lora_rank=2)
    adapter = work.train(plan, make_data("lm"), lr=0).out
    assert "quantization_config" in json.loads(
        (adapter / "model_config.json").read_text()
    )
    merged = work.train(plan, make_data("lm"), weights=adapter, lr=0, merge_lora=True)
    assert "quantization_config" not in read_config(merged.out)
    expected = load(folder).bfloat16().float().state_dict()
    reference.assert_tensors_close(load(merged.out).state_dict(), expected, 0)


def test_weights_that_cannot_be_widened_are_refused(work):
    folder = make_model(work.path("model"), "llama")
    quantised = quantise(folder, fp8([8, 8]), [8, 8])
    plan, data = work.compile(quantised), work.data(make_data("lm"))
    stored = load_file(quantised / "model.safetensors")
    name = "model.layers.0.mlp.up_proj.weight"
    scales = name + "_scale_inv"
    for change, words in [
        ({scales: None}, f"{name} is F8_E4M3, and has no"),
        ({scales: torch.ones(3, 4)}, "has shape [3, 4], which is not one scale"),
        ({scales: torch.ones(9, 4).int()}, "is I32, but scales must be"),
        ({name: torch.ones(72, 32).char()}, "scales a tensor that is I8"),
    ]:
        tensors = {k: v for k, v in (stored | change).items() if v is not None}
        save_file(tensors, quantised / "model.safetensors")
        assert words in refused("sprun", "eval", plan, data=data)

    save_file(stored, quantised / "model.safetensors")
    edit_config(quantised, quantization_config={"quant_method": "awq"})
    assert 'quant_method is "awq"' in refused("sprun", "eval", plan, data=data)
    edit_config(quantised, drop=["quantization_config"])
    assert "has no quantization_config" in refused("sprun", "eval", plan, data=data)


def test_each_expert_has_scales_of_its_own(work):
    folder = experts.make_model(work.path("model"), "qwen3_moe")
    quantised = quantise(folder, fp8([16, 12]), [16, 12])
    check_widened(work, folder, quantised, mesh="sp=2,tp=2", ep=2)


def test_a_routers_stored_bias_is_not_rounded(work):
    folder = experts.make_model(work.path("model"), "glm4_moe")
    plan = work.compile(quantise(folder, fp8([16, 12]), [16, 12]), seq_len=64)
    name = "model.layers.1.mlp.gate.e_score_correction_bias"
    exported = work.train(plan, make_data("lm")).weights[name]
    assert torch.equal(exported, load_file(folder / "model.safetensors")[name])
