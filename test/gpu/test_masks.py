"""The attention benchmark times the masks that it names, and counts their work."""

import numpy as np
import pytest
import torch
from bench.flex import make_block_mask
from bench.masks import FAMILIES, TILE, document_bounds
from torch.nn.attention.flex_attention import create_block_mask, create_mask

LENGTH = 1280
query, key = np.ogrid[:LENGTH, :LENGTH]
BOUNDS = np.array(document_bounds(LENGTH))


def document(token):
    return np.searchsorted(BOUNDS, token, side="right") - 1


def offset(token):
    return token - BOUNDS[document(token)]


def size(token):
    return np.diff(BOUNDS)[document(token)]


def fifth(token):
    return offset(token) * 5 // size(token)


TOGETHER, BEHIND = document(query) == document(key), key <= query
SEES = {
    "unmasked": BEHIND | ~BEHIND,
    "causal": BEHIND,
    "causal_documents": BEHIND & TOGETHER,
    "sliding_window": BEHIND & (query - key < 160),
    "shared_prompt": BEHIND
    & TOGETHER
    & ((fifth(key) < 2) | (fifth(key) == fifth(query))),
    "blockwise": BEHIND & (TOGETHER | (document(query) == 5)),
    "bidirectional_documents": TOGETHER,
    "prefix_lm": TOGETHER & (BEHIND | (offset(key) < size(key) // 3)),
    "global_and_window": (query < 20) | (key < 20) | (abs(query - key) <= 80),
}


def tiles_of(matrix):
    return matrix.reshape(LENGTH // TILE, TILE, -1, TILE).sum(axis=(1, 3))


@pytest.mark.parametrize("family", FAMILIES)
def test_planes_and_counts(family):
    mask = FAMILIES[family](LENGTH)
    assert (mask.visible(np.arange(LENGTH)) == SEES[family]).all()
    assert (mask.pairs_by_tile == tiles_of(SEES[family])).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_flex_gets_the_mask_that_pytorch_would_make(family):
    ours = make_block_mask(FAMILIES[family](LENGTH), "cpu")
    sizes = {"B": None, "H": None, "Q_LEN": LENGTH, "KV_LEN": LENGTH, "device": "cpu"}
    assert (create_mask(ours.mask_mod, **sizes)[0, 0].numpy() == SEES[family]).all()
    theirs = create_block_mask(ours.mask_mod, **sizes)
    for mine, expected in zip(ours.as_tuple(), theirs.as_tuple(), strict=True):
        if isinstance(expected, torch.Tensor):
            torch.testing.assert_close(mine, expected, check_stride=True)


def test_documents_and_reach_say_what_the_planes_say():
    masks = {name: family(LENGTH) for name, family in FAMILIES.items()}
    ragged = {name: mask for name, mask in masks.items() if mask.bounds}
    assert len(ragged) == 5
    for name, mask in ragged.items():
        back, ahead = (LENGTH if reach < 0 else reach for reach in mask.reach)
        first, second = (
            np.searchsorted(mask.bounds, x, side="right") for x in (query, key)
        )
        sees = (first == second) & (query - key <= back) & (key - query <= ahead)
        assert (sees == SEES[name]).all(), name
