"""Small models whose heads are not Llama's: Gemma 4's three kinds, and latent ones."""

import copy
from pathlib import Path
from typing import Any

import torch
import transformers

from harness import families
from harness.decoders import YARN
from harness.models import save_randomised

SLIDING, FULL = families.SLIDING
GEMMA = {
    **families.SHARED,
    "model_type": "gemma4_text",
    "hidden_size": 48,
    "global_head_dim": 16,
    "sliding_window": 7,
    "layer_types": [SLIDING, FULL],
    "final_logit_softcapping": 2.5,
    "pad_token_id": 5,
    "rope_parameters": {
        SLIDING: {"rope_type": "default", "rope_theta": 20.0},
        FULL: {
            "rope_type": "proportional",
            "rope_theta": 300.0,
            "partial_rotary_factor": 0.4,
            "factor": 2.0,
        },
    },
}
LARGE_GEMMA = {
    **GEMMA,
    "hidden_size_per_layer_input": 0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "use_bidirectional_attention": "vision",
}
LATENT = {
    **{key: value for key, value in families.SHARED.items() if key != "head_dim"},
    "hidden_size": 48,
    "num_key_value_heads": 4,
    "q_lora_rank": 24,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 10,
    "qk_rope_head_dim": 6,
    "n_routed_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 40,
    # The norms of the latents keep an epsilon of their own.
    "rms_norm_eps": 1e-2,
}
CONFIGS: dict[str, dict[str, Any]] = {
    "gemma4-small": {
        **GEMMA,
        "num_key_value_heads": 1,
        "num_hidden_layers": 6,
        "layer_types": [SLIDING, SLIDING, FULL, SLIDING, FULL, FULL],
        "num_kv_shared_layers": 3,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 24,
        "vocab_size_per_layer_input": 67,
    },
    "gemma4-large": {**LARGE_GEMMA, "attention_bias": True},
    "gemma4-experts": {
        **LARGE_GEMMA,
        "num_global_key_value_heads": 2,
        "enable_moe_block": True,
        "num_experts": 8,
        "top_k_experts": 3,
        "moe_intermediate_size": 40,
    },
    "deepseek_v3": {
        **LATENT,
        "model_type": "deepseek_v3",
        "v_head_dim": 12,
        "first_k_dense_replace": 1,
        "n_group": 4,
        "topk_group": 2,
        "max_position_embeddings": 64,
        "rope_parameters": {
            **YARN,
            "rope_theta": 30.0,
            "mscale": 0.7,
            "mscale_all_dim": 1.2,
        },
    },
    "glm4_moe_lite": {
        **LATENT,
        "model_type": "glm4_moe_lite",
        "v_head_dim": 16,
        "attention_bias": True,
        "rope_theta": 30.0,
    },
}
# The released sizes of heads. Every expert is chosen, since bf16 would flip near ties.
RELEASED_GEMMA = {"num_attention_heads": 2, "head_dim": 256, "global_head_dim": 512}
RELEASED_LATENT = {
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "qk_rope_head_dim": 64,
    "n_routed_experts": 4,
    "num_experts_per_tok": 4,
    "n_group": 1,
    "topk_group": 1,
}
FOR_GPUS: dict[str, dict[str, Any]] = {
    "gemma4-small": {
        **RELEASED_GEMMA,
        "num_hidden_layers": 3,
        "layer_types": [FULL, SLIDING, FULL],
        "num_kv_shared_layers": 1,
    },
    "gemma4-large": RELEASED_GEMMA,
    "gemma4-experts": {**RELEASED_GEMMA, "num_experts": 3},
    "deepseek_v3": {**RELEASED_LATENT, "qk_nope_head_dim": 128, "v_head_dim": 128},
    "glm4_moe_lite": {**RELEASED_LATENT, "qk_nope_head_dim": 192, "v_head_dim": 256},
}
TOWER = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "patch_size": 2,
    "position_embedding_size": 4,
}


def make_config(
    kind: str, task: str = "lm", **overrides: Any
) -> transformers.PreTrainedConfig:
    keys = {**CONFIGS[kind], **families.LABELS.get(task, {}), **overrides}
    return transformers.AutoConfig.for_model(**copy.deepcopy(keys))


def make_model(
    folder: Path,
    kind: str,
    task: str = "lm",
    is_wrapped: bool = False,
    **overrides: Any,
) -> Path:
    torch.manual_seed(0)
    config = make_config(kind, task, **overrides)
    if is_wrapped:
        config = transformers.Gemma4Config(text_config=config, vision_config=TOWER)
    model = families.choose_class(task, is_wrapped).from_config(config)
    save_randomised(model, folder)
    for name, tensor in model.state_dict().items():
        if name.endswith("e_score_correction_bias"):
            tensor.normal_(0, 0.2)
        elif name.endswith("layer_scalar"):
            tensor.uniform_(0.5, 1)
        elif name.endswith("q_norm.weight"):
            tensor *= len(tensor) ** -0.5  # Gemma 4 does not scale its scores.
        elif name.endswith("router.scale"):
            tensor *= len(tensor) ** 0.5  # so that the router has preferences
    model.save_pretrained(folder)
    return folder
