"""Small random models and records."""

import random

import torch
from transformers import LlamaConfig, LlamaForCausalLM

# All distinct, so that no two dimensions can be confused unseen.
TINY = {
    "vocab_size": 67,
    "hidden_size": 40,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 6,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 4096,
}


def make_llama(folder, seed=0, **overrides):
    torch.manual_seed(seed)
    return save_randomised(
        LlamaForCausalLM(LlamaConfig(**{**TINY, **overrides})), folder
    )


def save_randomised(model, folder):
    """Makes its norm weights and biases random too."""
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if name.endswith("_proj") and weight.ndim == 3:
                weight.normal_(0, min(weight.shape[1:]) ** -0.5)
            elif weight.ndim == 2:
                weight.normal_(0, weight.shape[1] ** -0.5)
            else:
                weight.normal_(0 if name.endswith("bias") else 1, 0.2)
    model.save_pretrained(folder)
    return folder


def make_records(lengths, vocabulary=TINY["vocab_size"], seed=0, ignored=0.0):
    """With `ignored` above 0, every other record has labels, that share -100."""
    generator = random.Random(seed)
    records = []
    for index, length in enumerate(lengths):
        ids = [generator.randrange(vocabulary) for _ in range(length)]
        records.append({"input_ids": ids})
        if ignored and index % 2:
            records[-1]["labels"] = [
                -100 if generator.random() < ignored else token for token in ids
            ]
    return records
