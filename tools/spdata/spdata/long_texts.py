"""Tokenizes a text of any length in bounded memory.

tokenizers holds some 280 bytes for each byte that it is given. So a long text goes
to it in windows that overlap, and two windows are joined only where they agree.
"""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .errors import RecordError
from .limits import check_text_length
from .records import Ids, ids

# In characters. Tokens within a margin of a window's edge are not trusted.
WINDOW = 2**18
MARGIN = 2**12
WIDEST_WINDOW = 2**21


class Encoded(NamedTuple):
    tokens: Ids
    # The start and the end of each token's characters. Those that the tokenizer adds
    # have none.
    offsets: Ids

    def part(self, which: slice) -> "Encoded":
        return Encoded(self.tokens[which], self.offsets[which])

    def count_before(self, character: int) -> int:
        """A token that merges across `character` counts as after it."""
        later = np.flatnonzero(self.offsets[:, 1] > character)
        return int(later[0]) if len(later) else len(self.tokens)

    def find_starting(self, first: int, end: int) -> slice:
        """The tokens that start within those characters."""
        starts = self.offsets[:, 0]
        inside = np.flatnonzero((starts >= first) & (starts < end))
        return slice(inside[0], inside[-1] + 1) if len(inside) else slice(0, 0)


def check_fits_window(length: int, subject: str) -> None:
    if length > WIDEST_WINDOW:
        raise RecordError(
            f"has {subject} that cannot be tokenized in parts, and the limit for that "
            f"is {WIDEST_WINDOW:,} characters"
        )


def tokenize(backend: Any, text: str, add_special_tokens: bool) -> Encoded:
    """`backend` is a Tokenizer of the tokenizers library."""
    check_text_length(len(text))

    def encode(start: int, end: int) -> Encoded:
        encoding = backend.encode(
            text[start:end], add_special_tokens=add_special_tokens
        )
        offsets = np.fromiter(chain(*encoding.offsets), np.int32).reshape(-1, 2)
        offsets[offsets[:, 1] > 0] += start
        return Encoded(ids(encoding.ids), offsets)

    parts: list[Encoded] = []
    start, end, first = 0, WINDOW, 0
    window = encode(start, end)
    while end < len(text):
        # The next window starts where a token does, so that a run stays in step.
        near = window.offsets[window.find_starting(end - 3 * MARGIN, end), 0]
        next_start = int(near[0]) if len(near) else end - 3 * MARGIN
        following = encode(next_start, next_start + WINDOW)
        own, other = (
            each.find_starting(end - 2 * MARGIN, end - MARGIN)
            for each in (window, following)
        )
        if own.stop and all(
            map(np.array_equal, window.part(own), following.part(other))
        ):
            parts.append(window.part(slice(first, own.start)))
            window, first = following, other.start
            start, end = next_start, next_start + WINDOW
        else:
            end += end - start
            check_fits_window(end - start, "a run of characters")
            window = encode(start, end)
    if not parts:
        return window
    parts.append(window.part(slice(first, None)))
    return Encoded(*map(np.concatenate, zip(*parts, strict=True)))
