"""A small model of each family with recurrent layers."""

import copy
import math

import torch
import transformers

from harness import families, wrappers
from harness.models import save_randomised

QWEN = {
    **families.SHARED,
    "hidden_size": 48,
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 8,
    "rope_parameters": {"rope_type": "default", "rope_theta": 30.0},
}
SECTIONS = {"mrope_section": [1, 1, 0], "mrope_interleaved": True}
QWEN35 = {**QWEN, "rope_parameters": {**QWEN["rope_parameters"], **SECTIONS}}
EXPERTS = {
    "num_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 40,
    "shared_expert_intermediate_size": 24,
}
VISION = {**wrappers.QWEN, "out_hidden_size": 48, "num_position_embeddings": 4}
CONFIGS = {
    "qwen3_5": {"text_config": QWEN35, "vision_config": VISION},
    "qwen3_5_text": {**QWEN35, "tie_word_embeddings": True, "attention_bias": True},
    "qwen3_5_moe": {"text_config": {**QWEN35, **EXPERTS}, "vision_config": VISION},
    "qwen3_5_moe_text": {**QWEN35, **EXPERTS},
    "qwen3_next": {**QWEN, **EXPERTS, "mlp_only_layers": [1], "norm_topk_prob": False},
    "lfm2": {
        **{k: v for k, v in families.SHARED.items() if k != "head_dim"},
        "layer_types": ["conv", "full_attention"],
        "block_multiple_of": 16,
        "block_ffn_dim_multiplier": 1.1,
        "conv_bias": True,
    },
}
# A head that forgets fast gives q·k times v, and the norm after it magnifies the
# rounding of a product near 0. With the usual epsilon, transformers' own bf16
# gradients are 15% off.
FOR_BF16 = {"rms_norm_eps": 0.1}
# Around the size of a chunk, which is 64. They fill two rows of 256.
LENGTHS = (200, 65, 64, 63, 2, 1, 37, 20)


def make_config(family, task="lm", **overrides):
    keys = copy.deepcopy({**CONFIGS[family], **families.LABELS.get(task, {})})
    keys.get("text_config", keys).update(overrides)
    return transformers.AutoConfig.for_model(family, **keys)


def make_model(folder, family, task="lm", fastest_rate=16, **overrides):
    """The heads' rates of decay go from nearly 0 up to `fastest_rate`."""
    torch.manual_seed(0)
    config = make_config(family, task, **overrides)
    is_wrapper = "text_config" in CONFIGS[family]
    model = families.choose_class(task, is_wrapper).from_config(config)
    save_randomised(model, folder)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if name.endswith("A_log"):
                weight.copy_(torch.linspace(-12, math.log(fastest_rate), len(weight)))
            elif name.endswith(("conv1d.weight", "conv.conv.weight")):
                weight.normal_(0, 1)
        for module in model.modules():
            if family != "lfm2" and type(module).__name__.endswith("RMSNorm"):
                module.weight -= 1  # Its scale is 1 + w.
    model.save_pretrained(folder)
    return folder
