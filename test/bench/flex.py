"""A FlashMask mask in FlexAttention's terms."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.attention.flex_attention import BlockMask

from bench.masks import TILE, Mask

Bound = np.ndarray | int | None


def list_intervals(mask: Mask) -> list[tuple[Bound, Bound]]:
    """The intervals that mask anything, as one would write them by hand.

    A bound is a number where all keys share it, and None at the row's edge. So a
    kernel loads no more than its family needs.
    """

    def simplify(plane: np.ndarray, edge: int) -> Bound:
        if (plane != plane[0]).any():
            return plane
        return None if plane[0] == edge else int(plane[0])

    return [
        (simplify(start, 0), simplify(end, mask.length))
        for start, end in (mask.planes[1:3], mask.planes[3:5])
        if (start < end).any()
    ]


def describe_form(mask: Mask) -> str:
    """Masks of one form and shape share a compilation."""
    bounds = [bound for interval in list_intervals(mask) for bound in interval]
    kinds = ["plane" if isinstance(x, np.ndarray) else x for x in bounds]
    return f"{mask.is_causal} {kinds}"


def make_mask_mod(mask: Mask, device: str) -> Callable[..., torch.Tensor]:
    is_causal = mask.is_causal
    intervals = [
        [torch.tensor(x, device=device) if isinstance(x, np.ndarray) else x for x in xs]
        for xs in list_intervals(mask)
    ]

    def mask_mod(
        row: torch.Tensor, head: torch.Tensor, query: torch.Tensor, key: torch.Tensor
    ) -> torch.Tensor:
        sees = query >= (key if is_causal else 0)
        for interval in intervals:
            start, end = [
                x[key] if isinstance(x, torch.Tensor) else x for x in interval
            ]
            if start is None:
                sees = sees & (query >= end)
            elif end is None:
                sees = sees & (query < start)
            else:
                sees = sees & ((query < start) | (query >= end))
        return sees

    return mask_mod


def make_block_mask(mask: Mask, device: str) -> BlockMask:
    """create_block_mask would visit every pair of tokens, and this visits tiles."""

    def list_tiles(chosen: np.ndarray) -> list[torch.Tensor]:
        lists = chosen.sum(axis=1), np.argsort(~chosen, axis=1, kind="stable")
        return [torch.tensor(x, device=device).int()[None, None] for x in lists]

    whole = mask.pairs_by_tile == TILE * TILE
    return BlockMask.from_kv_blocks(
        *list_tiles((mask.pairs_by_tile > 0) & ~whole),
        *list_tiles(whole),
        BLOCK_SIZE=TILE,
        mask_mod=make_mask_mod(mask, device),
        seq_lengths=(mask.length, mask.length),
    )
