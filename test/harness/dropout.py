"""sprun's dropout masks, worked out again for PyTorch."""

import itertools

import numpy as np
import torch

WORD = 2**64 - 1


def mix(value):
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & WORD
    value = (value ^ value >> 27) * 0x94D049BB133111EB & WORD
    return value ^ value >> 31


def draw(seed, index):
    return mix(mix(seed) + (index + 1) * 0x9E3779B97F4A7C15 & WORD)


def scramble(values):
    values = (values ^ values >> 16) * np.uint32(0x85EBCA6B)
    values = (values ^ values >> 13) * np.uint32(0xC2B2AE35)
    return values ^ values >> 16


def count_llama_adapters():
    """The fourth of a layer's eight salts is attention's, with or without dropout."""
    return (number for number in itertools.count(1) if number % 8 != 4)


def use_sprun_masks(monkeypatch, seed, numbers=None):
    """For one forward pass of a dataset's only record, in its first epoch."""
    record_seed = draw(draw(seed, -1), 0)
    numbers = numbers or itertools.count(1)

    def dropout(x, p=0.5, training=True, inplace=False):
        if p == 0 or not training:
            return x
        is_attention = x.ndim == 4
        tokens, width = x.shape[-2:]
        noise = np.uint32([draw(record_seed, t) & 0xFFFFFFFF for t in range(tokens)])
        heads = np.arange(x.shape[1] if is_attention else 1, dtype=np.uint32)
        salts = scramble(heads + (next(numbers) << 16))
        rows = scramble(noise + salts[:, None]) | 1
        features = scramble(np.arange(width, dtype=np.uint32) + np.uint32(0x9E3779B9))
        columns = (noise if is_attention else features) | 1
        kept = rows[..., None] * columns >= int(p * 2**32)
        return x * torch.from_numpy(kept).view(x.shape) / (1 - p)

    monkeypatch.setattr(torch.nn.functional, "dropout", dropout)
