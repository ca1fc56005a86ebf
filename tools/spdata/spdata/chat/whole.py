"""Finds the assistant's turns in the rendering of a whole chat.

Few templates mark those turns, and many render a turn differently once another
follows it. So the chat is rendered again with a mark at each end of every message's
words. A turn then runs from the end of its generation prompt to the end of the
terminator that follows its words, and never into the next message.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Container
from contextlib import suppress
from itertools import dropwhile

from ..errors import RecordError
from ..limits import check_turns_apart
from ..messages import Message, turn
from ..tool_calls import Tool
from .formats import ChatFormat
from .marks import MARK, MARKS, Places, add_marks, find_lost, find_marks
from .template import Span

UNFINISHED_TAG = re.compile(r"[<\[][^\s>\]]{0,100}\Z")


def turn_not_found(index: int) -> RecordError:
    return RecordError(
        f"message {index} is not found in what the template renders. "
        "Give a --chat-template with {% generation %} markers."
    )


class WholeChat:
    """`messages` and `tools` are in the form that the template wants."""

    def __init__(
        self, form: ChatFormat, messages: list[Message], tools: list[Tool]
    ) -> None:
        self.template, self.boundaries = form.template, form.boundaries
        self.messages, self.tools = messages, tools
        self.text, spans = self.template.render_with_spans(messages, tools)
        turns = [i for i, each in enumerate(messages) if each["role"] == "assistant"]
        self.marked_spans = dict(zip(turns, spans, strict=False))
        self.last_turn = turns[-1]

        marked = self.render_marked({message["role"] for message in messages})
        self.lost = find_lost(messages, find_marks(marked))
        self.places = self.locate_words(marked)
        if messages[-1]["role"] == "assistant":
            has_calls = "tool_calls" in messages[-1]
            self.text, _ = self.boundaries.close_last_turn(self.text, has_calls)
        # Whether a turn was found to have another context than at inference.
        self.has_other_context = False
        self.prompt_ends: dict[str, int | None] = {}
        self.turns_apart: set[int] = set()
        self.marks = sorted((at, index) for (_, index), at in self.places.items())

    def render_apart(self, index: int, chat: list[Message], prompt: bool) -> str:
        """Renders a chat for the sake of one turn. Empty if the template refuses it."""
        self.turns_apart.add(index)
        check_turns_apart(len(self.turns_apart))
        with suppress(RecordError):
            return self.template.render(chat, self.tools, prompt)
        return ""

    def render_marked(self, roles: Container[str]) -> str:
        marked = [
            add_marks(message, index) if message["role"] in roles else message
            for index, message in enumerate(self.messages)
        ]
        return self.template.render(marked, self.tools)

    def locate_words(self, marked: str) -> Places:
        """Marks fewer messages, or none, if marking changes what is rendered."""
        fewer = [("assistant",), ("assistant", "user", "tool")]
        while MARKS.sub("", marked) != self.text:
            if not fewer:
                return {}
            marked = self.render_marked(fewer.pop())
        return find_marks(marked)

    def measure_prompt(self, index: int) -> int | None:
        """The length of the turn's prompt at inference, if the text starts with it."""
        prompt = self.render_apart(index, self.messages[:index], prompt=True)
        if index and prompt and self.text.startswith(prompt):
            return len(prompt)
        self.has_other_context |= bool(index and prompt)
        return None

    def find_prompt_end(self, index: int) -> int | None:
        """Renders one prompt for each kind of header, so a long chat stays linear."""
        after, words = self.places.get(("e", index - 1)), self.places.get(("s", index))
        if after is None or words is None or index == self.last_turn:
            return self.measure_prompt(index)
        header = self.text[after:words]
        if header not in self.prompt_ends:
            end = self.measure_prompt(index)
            self.prompt_ends[header] = None if end is None else end - after
        offset = self.prompt_ends[header]
        return None if offset is None else after + offset

    def find_change(self, index: int) -> int | None:
        """Where the text would change if the turn were a plain answer.

        That is the start of a turn with no words, such as a tool call.
        """
        answer = turn("assistant", mark := MARK.format("s", index))
        later = dropwhile(lambda m: m["role"] != "user", self.messages[index:])
        chat = [*self.messages[:index], answer, *later]
        other, found, _ = self.render_apart(index, chat, prompt=False).partition(mark)
        shared = os.path.commonprefix([other, self.text])
        start = len(UNFINISHED_TAG.sub("", shared))
        # A change before the turn's header is one of the context.
        header = len(other) - len(self.boundaries.joints[0])
        if found and start >= self.places.get(("e", index - 1), header):
            return start
        return None

    def find_start(self, index: int) -> int | None:
        prompt_end, words = self.find_prompt_end(index), self.places.get(("s", index))
        # With no generation prompt, the turn's header lies in between.
        has_header = (
            words is not None
            and not self.boundaries.has_generation_prompt
            and self.text[prompt_end:words].strip()
        )
        if prompt_end is not None and not has_header:
            return prompt_end
        if words is not None:
            return words
        header = self.boundaries.joints[0].strip()
        pattern = re.compile(rf"\s*{re.escape(header)}\n*")
        after = self.places.get(("e", index - 1))
        found = after is not None and header and pattern.match(self.text, after)
        return found.end() if found else self.find_change(index)

    def close(self, end: int) -> int:
        """Moves `end` past a terminator that follows it."""
        pattern = re.compile(rf"\s*?(?:{self.boundaries.terminator.pattern})")
        found = pattern.match(self.text, end)
        return found.end() if found else end

    def find_end(self, index: int, start: int) -> int | None:
        words = self.places.get(("e", index))
        if words is not None and "tool_calls" not in self.messages[index]:
            return self.close(words)
        after = range(bisect_left(self.marks, (start + 1,)), len(self.marks))
        later = (
            at for at, other in map(self.marks.__getitem__, after) if other > index
        )
        limit = next(later, len(self.text))
        # A template may put a call's result before the words of the same turn.
        first = words if words is not None and words <= limit else start
        found = self.boundaries.terminator.search(self.text, first, limit)
        return found.end() if found else None

    def find_turn(self, index: int) -> Span:
        start = self.find_start(index)
        if index in self.marked_spans:
            first, last = self.marked_spans[index]
            is_closed = self.boundaries.terminator.search(self.text, first, last)
            return first, last if is_closed else self.close(last)
        end = None if start is None else self.find_end(index, start)
        if start is None or end is None or end < start:
            raise turn_not_found(index)
        return start, end
