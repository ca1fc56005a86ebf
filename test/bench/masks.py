"""FlashMask's families of masks, and the cases that the benchmark times.

A mask has five planes of one integer for each key: a causal flag, then the start
and end of two intervals of masked queries. Sizes are shares of the row's length.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

TILE = 128
# Six documents, whose ends fall inside tiles.
DOCUMENT_ENDS = (0.31, 0.38, 0.60, 0.73, 0.77, 1.0)


@dataclass
class Mask:
    planes: np.ndarray
    # Where the mask is only documents and a window: the documents' bounds, and
    # how far back and ahead a query sees, with -1 for no limit.
    bounds: tuple[int, ...] | None = None
    reach: tuple[int, int] = (-1, -1)
    tile: int = TILE

    @property
    def length(self) -> int:
        return self.planes.shape[1]

    @property
    def is_causal(self) -> bool:
        return bool(self.planes[0].all())

    def visible(self, queries: np.ndarray) -> np.ndarray:
        """Whether each of these queries sees each key."""
        causal, a, b, c, d = self.planes
        i, j = queries[:, None], np.arange(self.length)
        return ~((causal == 1) & (i < j) | (a <= i) & (i < b) | (c <= i) & (i < d))

    @cached_property
    def pairs_by_tile(self) -> np.ndarray:
        """The visible pairs in each [tile of queries, tile of keys]."""
        causal, a, b, c, d = self.planes
        keys = np.arange(self.length, dtype=np.int32)
        starts, ends = np.stack([0 * keys, a, c]), np.stack([causal * keys, b, d])
        # Each interval is cut to start after those before it, so none overlap.
        order = starts.argsort(axis=0)
        starts, ends = (np.take_along_axis(x, order, 0) for x in (starts, ends))
        starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(ends)[:-1])
        sizes = np.maximum(ends - starts, 0)

        edges = np.append(keys[:: self.tile], np.int32(self.length))
        columns = []
        for first, last in pairwise(edges):
            start, size = (x[:, first:last].reshape(-1, 1) for x in (starts, sizes))
            masked_above = np.clip(edges - start, 0, size).sum(axis=0)
            columns.append(np.diff(edges * int(last - first) - masked_above))
        return np.stack(columns, axis=1)


def stack_planes(length: int, *planes: np.ndarray | int) -> np.ndarray:
    result = np.zeros((5, length), np.int32)
    for index, plane in enumerate(planes):
        result[index] = plane
    return result


def document_bounds(length: int) -> tuple[int, ...]:
    return (0, *(round(share * length) for share in DOCUMENT_ENDS))


def segments(bounds: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The start and the end of each key's own segment."""
    sizes = np.diff(bounds)
    return np.repeat(bounds[:-1], sizes), np.repeat(bounds[1:], sizes)


def unmasked(length: int) -> Mask:
    return Mask(stack_planes(length), (0, length))


def causal(length: int) -> Mask:
    return Mask(stack_planes(length, 1), (0, length), (-1, 0))


def packed_causal(bounds: tuple[int, ...]) -> Mask:
    length = bounds[-1]
    return Mask(stack_planes(length, 1, segments(bounds)[1], length), bounds, (-1, 0))


def causal_documents(length: int) -> Mask:
    return packed_causal(document_bounds(length))


def sliding_window(length: int) -> Mask:
    window = length // 8
    ends = np.minimum(np.arange(length) + window, length)
    return Mask(stack_planes(length, 1, ends, length), (0, length), (window - 1, 0))


def shared_prompt(length: int) -> Mask:
    """Each document is a prompt of two fifths, and three answers."""
    start, end = segments(document_bounds(length))
    fifth = (np.arange(length) - start) * 5 // (end - start)
    answer_end = start + ((fifth + 1) * (end - start) + 4) // 5
    return Mask(stack_planes(length, 1, np.where(fifth < 2, end, answer_end), length))


def blockwise(length: int) -> Mask:
    bounds = document_bounds(length)
    last = bounds[-2]
    return Mask(stack_planes(length, 1, np.minimum(segments(bounds)[1], last), last))


def bidirectional_documents(length: int) -> Mask:
    bounds = document_bounds(length)
    start, end = segments(bounds)
    return Mask(stack_planes(length, 0, end, length, 0, start), bounds)


def prefix_lm(length: int) -> Mask:
    """A third of each document is its prefix."""
    keys, (start, end) = np.arange(length), segments(document_bounds(length))
    first_query = np.where(keys < start + (end - start) // 3, start, keys)
    return Mask(stack_planes(length, 0, end, length, 0, first_query))


def global_and_window(length: int) -> Mask:
    """The global tokens see all, and all see them."""
    keys, count, side = np.arange(length), length // 64, length // 16
    below = np.where(keys < count, length, np.minimum(keys + side + 1, length))
    above = np.maximum(keys - side, count)
    return Mask(stack_planes(length, 0, below, length, count, above))


FAMILIES = {
    family.__name__: family
    for family in (
        unmasked,
        causal,
        causal_documents,
        sliding_window,
        shared_prompt,
        blockwise,
        bidirectional_documents,
        prefix_lm,
        global_and_window,
    )
}


@dataclass(frozen=True)
class Shape:
    rows: int
    length: int
    heads: int
    kv_heads: int
    head_size: int

    def __str__(self) -> str:
        return (
            f"{self.rows}x{self.length} {self.heads}/{self.kv_heads}x{self.head_size}"
        )


# FlashAttention takes no wider heads, so those are timed with no peer.
MAX_PEER_HEAD_SIZE = 256


@dataclass
class Case:
    family: str
    shape: Shape

    @property
    def is_plain(self) -> bool:
        return self.family in ("unmasked", "causal")

    @cached_property
    def mask(self) -> Mask:
        """Every row has this one."""
        return FAMILIES[self.family](self.shape.length)


def list_cases(small: bool) -> list[Case]:
    """Each shape starts with unmasked attention, its measure of a tile's time."""
    if small:
        every_family = [Shape(1, 384, 1, 1, 64)]
        plain = [Shape(2, 256, 2, 1, 128)]
    else:
        # With fewer rows, a sparse mask would time how fast Python makes calls.
        every_family = [Shape(4, 8192, 16, 16, 128), Shape(1, 65536, 8, 8, 128)]
        plain = [Shape(2, 8192, 16, 16, 64), Shape(2, 8192, 32, 8, 128)]
        # The attention of the step with short rows.
        plain += [Shape(16, 1024, 12, 2, 128)]
        plain += [Shape(2, 8192, 16, 4, 256), Shape(1, 8192, 16, 2, 512)]
    return [Case(family, shape) for shape in every_family for family in FAMILIES] + [
        Case(family, shape) for shape in plain for family in ("unmasked", "causal")
    ]
