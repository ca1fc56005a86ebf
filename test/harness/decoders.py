"""A small model of each family that changes Llama's mathematics.

Caps, windows and lengths are small enough to matter on the records of
`families.make_data`.
"""

import copy

import torch
import transformers

from harness import families
from harness.models import save_randomised

SHARED = {**families.SHARED, "hidden_size": 48, "pad_token_id": 5}
GEMMA = {
    **SHARED,
    "query_pre_attn_scalar": 5,
    "sliding_window": 7,
    "final_logit_softcapping": 2.5,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
CONFIGS = {
    "gemma2": {**GEMMA, "attn_logit_softcapping": 1.5, "attention_bias": True},
    "gemma3_text": {
        **GEMMA,
        "sliding_window_pattern": 2,
        "rope_theta": 300.0,
        "rope_local_base_freq": 20.0,
        "rope_scaling": {"rope_type": "linear", "factor": 3.0},
    },
    "granite": {
        **SHARED,
        "embedding_multiplier": 3.0,
        "attention_multiplier": 0.2,
        "residual_multiplier": 0.6,
        "logits_scaling": 1.7,
        "attention_bias": True,
        "mlp_bias": True,
    },
    "ministral3": {
        **SHARED,
        "max_position_embeddings": 64,
        "rope_parameters": {**YARN, "rope_theta": 300.0, "llama_4_scaling_beta": 0.7},
    },
    "olmo3": {
        **SHARED,
        "max_position_embeddings": 64,
        "sliding_window": 7,
        "layer_types": families.SLIDING,
        "rope_scaling": YARN,
    },
    "phi3": {
        **SHARED,
        "hidden_size": 64,
        "head_dim": 16,
        "sliding_window": 25,
        "original_max_position_embeddings": 33,
        "rope_parameters": {
            "rope_type": "longrope",
            "partial_rotary_factor": 0.375,
            "short_factor": [1.1, 1.3, 1.6],
            "long_factor": [2.0, 5.0, 9.0],
        },
    },
    "smollm3": {
        **SHARED,
        "no_rope_layer_interval": 2,
        "use_sliding_window": True,
        "sliding_window": 7,
    },
}


def make_config(family, task="lm", **overrides):
    keys = {**CONFIGS[family], **families.LABELS.get(task, {}), **overrides}
    return transformers.AutoConfig.for_model(family, **copy.deepcopy(keys))


def make_model(folder, family, task="lm", **overrides):
    torch.manual_seed(0)
    config = make_config(family, task, **overrides)
    return save_randomised(families.CLASSES[task].from_config(config), folder)
