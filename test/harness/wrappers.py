"""A small multimodal model of each kind."""

import copy
import json

import torch
import transformers
from safetensors.torch import save_file

from harness import decoders, families
from harness.models import save_randomised

VISION = {"hidden_size": 16, "intermediate_size": 24, "patch_size": 2}
SIGLIP = {**VISION, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 4}
QWEN = {**VISION, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
CONFIGS = {
    # It has a soft cap, which the wrapper leaves out.
    "gemma3": {
        "text_config": decoders.CONFIGS["gemma3_text"],
        "vision_config": SIGLIP,
        "mm_tokens_per_image": 4,
    },
    "mistral3": {
        "text_config": {"model_type": "ministral3", **decoders.CONFIGS["ministral3"]},
        "vision_config": {**SIGLIP, "head_dim": 8},
        "tie_word_embeddings": False,
    },
    "qwen2_5_vl": {
        "text_config": {
            **families.CONFIGS["qwen2"],
            "rope_scaling": {"type": "mrope", "mrope_section": [2, 1, 1]},
        },
        "vision_config": {**QWEN, "fullatt_block_indexes": [0]},
    },
    "qwen3_vl": {
        "text_config": {
            **families.CONFIGS["qwen3"],
            "rope_scaling": {"rope_type": "default", "mrope_section": [4, 2, 2]},
            # The wrapper's own setting counts, and it is false.
            "tie_word_embeddings": True,
        },
        "vision_config": {
            **QWEN,
            "deepstack_visual_indexes": [0],
            "num_position_embeddings": 4,
        },
    },
}


def make_wrapper(folder, kind, task="lm", **overrides):
    """With the tensors' names of the hub, which save_pretrained goes back to."""
    torch.manual_seed(0)
    keys = copy.deepcopy(
        {**CONFIGS[kind], **families.LABELS.get(task, {}), **overrides}
    )
    config = transformers.AutoConfig.for_model(kind, **keys)
    return save_randomised(
        families.choose_class(task, True).from_config(config), folder
    )


def use_newer_names(folder):
    weights = dict(families.load(folder).named_parameters())
    save_file(
        {k: v.detach().clone() for k, v in weights.items()},
        folder / "model.safetensors",
    )
    return folder


def read_config(folder):
    return json.loads((folder / "config.json").read_text())


def count_text_parameters(config_file):
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(config_file)
        model = families.choose_class("lm", True).from_config(config)
    weights = model.named_parameters()
    return sum(
        w.numel() for name, w in weights if name.startswith(families.TEXT_MODULES)
    )
