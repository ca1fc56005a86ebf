"""A small model of each mixture of experts, and routers that choose as told."""

import copy
import random

import torch
import transformers

from harness import families, wrappers
from harness.decoders import YARN
from harness.models import save_randomised

EXPERTS, CHOSEN = 8, 3
SHARED = {**families.SHARED, "hidden_size": 48, "num_experts_per_tok": CHOSEN}
QWEN = {**SHARED, "num_experts": EXPERTS, "moe_intermediate_size": 40}
CONFIGS = {
    "qwen3_moe": {**QWEN, "norm_topk_prob": True},
    "mixtral": {**SHARED, "num_local_experts": EXPERTS, "sliding_window": 7},
    "glm4_moe": {
        **SHARED,
        "num_hidden_layers": 3,
        "n_routed_experts": EXPERTS,
        "moe_intermediate_size": 40,
        "n_shared_experts": 2,
        "n_group": 4,
        "topk_group": 2,
        "routed_scaling_factor": 1.6,
        "attention_bias": True,
        "use_qk_norm": True,
    },
    "gpt_oss": {
        **SHARED,
        "num_local_experts": EXPERTS,
        "sliding_window": 7,
        "max_position_embeddings": 64,
        "rope_parameters": {**YARN, "rope_theta": 30.0, "truncate": False},
    },
    "qwen3_vl_moe": {
        "text_config": {
            **QWEN,
            "rope_scaling": {"rope_type": "default", "mrope_section": [2, 1, 1]},
        },
        "vision_config": wrappers.CONFIGS["qwen3_vl"]["vision_config"],
    },
}


def make_config(family, task="lm", **overrides):
    keys = copy.deepcopy({**CONFIGS[family], **families.LABELS.get(task, {})})
    keys.get("text_config", keys).update(overrides)
    return transformers.AutoConfig.for_model(family, **keys)


def make_model(folder, family, task="lm", among=None, is_fused=False, **overrides):
    """With `among`, a list of experts, see `steer`."""
    torch.manual_seed(0)
    if among and family == "glm4_moe":
        overrides = {"n_group": 1, "topk_group": 1, **overrides}
    config = make_config(family, task, **overrides)
    model = families.choose_class(task, "vl" in family).from_config(config)
    save_randomised(model, folder)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if name.endswith("e_score_correction_bias"):
                tensor.normal_(0, 0.01 if among else 0.2)
            elif name.endswith("sinks"):
                tensor.normal_(1, 1)
            elif family == "gpt_oss" and name.endswith("gate_up_proj") and not among:
                tensor *= 4  # so that the clamps matter
        if among:
            steer(model, among)
    model.save_pretrained(folder, save_original_format=not is_fused)
    return folder


def steer(model, among):
    """Sends each token to experts from `among`, by a margin that bf16 cannot close.

    The first features of the embedding name the token's experts. No layer writes to
    those, and each router reads little else.
    """
    config = model.config.get_text_config()
    count, generator = config.num_local_experts, random.Random(0)
    for name, weight in model.named_parameters():
        if "visual" in name:
            continue
        if name.endswith("embed_tokens.weight"):
            weight.normal_()
            weight[:, :count] = -1.5
            for row in weight:
                row[generator.sample(among, config.num_experts_per_tok)] = 1.5
        elif name.endswith(("gate.weight", "router.weight", "router.bias")):
            weight *= 0.1
            if weight.ndim == 2:
                weight[:, :count] = torch.eye(count)
        elif name.endswith("post_attention_layernorm.weight"):
            weight[:count] = 1
        elif name.endswith(("o_proj.weight", "o_proj.bias", "down_proj.weight")):
            weight[:count] = 0
        elif name.endswith(("experts.down_proj", "experts.down_proj_bias")):
            is_transposed = config.model_type == "gpt_oss"
            (weight if is_transposed else weight.mT)[..., :count] = 0
