"""Finds the turns of a long chat in linear time.

Rendering each turn after all that comes before it takes quadratic time. But most
templates only append to a chat, and what they append does not depend on its distant
past. So a few turns at a time are rendered after the chat's opening alone, and the
pieces are joined. The caller checks the result against the whole chat's rendering.
"""

from collections.abc import Callable

from ..messages import Message
from .template import Span
from .turns import Turn

BLOCK_TURNS = 8


def count_opening(messages: list[Message]) -> int:
    """The messages before the first answer to a question."""
    was_asked = False
    for index, message in enumerate(messages):
        if was_asked and message["role"] == "assistant":
            return index
        was_asked |= message["role"] == "user"
    return len(messages)


def join_blocks(
    messages: list[Message],
    trained: list[int],
    render_turns: Callable[[list[Message], list[int]], list[Turn]],
) -> tuple[str, list[Span]] | None:
    """The text through the last trained turn, if each turn continues the one before."""
    opening = count_opening(messages)
    if opening > trained[BLOCK_TURNS - 1]:
        return None
    pieces, length = [], 0
    spans: list[Span] = []
    for first in range(0, len(trained), BLOCK_TURNS):
        # A block starts with the last turn of the one before, to be joined there.
        overlap = min(first, 1)
        block = trained[first - overlap : first + BLOCK_TURNS]
        skipped = block[0] - opening if overlap else 0
        chat = messages[:opening] + messages[opening + skipped : block[-1] + 1]
        turns = render_turns(chat, [index - skipped for index in block])
        text = turns[-1].text[: turns[-1].end]
        if not all(text.startswith(turn.text[: turn.end]) for turn in turns):
            return None
        known = turns[0].end if overlap else 0
        shift = length - known
        spans += [(turn.start + shift, turn.end + shift) for turn in turns[overlap:]]
        pieces.append(text[known:])
        length += len(pieces[-1])
    return "".join(pieces), spans
