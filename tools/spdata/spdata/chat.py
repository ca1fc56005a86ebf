"""Finds the assistant's turns in what a chat template renders.

Few templates mark those turns, and many render a turn differently once another
follows it. So the conversation is rendered again with a mark at each end of every
message's words. A turn then runs from the end of its generation prompt to the end
of the terminator that follows its words, and never into the next message.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jinja2
from transformers.utils.chat_template_utils import render_jinja_template

from .errors import InputError, RecordError
from .fields import as_text
from .messages import Message, alternate
from .tokenizer import Tokenizer

Span = tuple[int, int]

# Plain letters and digits, which no filter of a template escapes.
MARK = "zqSPDATAmark{}{}qz"
MARKS = re.compile(MARK.format("([se])", r"(\d+)"))


@dataclass
class Rendered:
    text: str
    # For each of the assistant's turns, by the index of its message.
    spans: dict[int, Span]


# Where each mark falls: by "s" or "e", and the index of its message.
Places = dict[tuple[str, int], int]


def add_marks(message: Message, index: int) -> Message:
    """Inside any space at the ends, which a template may trim."""
    words = message["content"].strip()
    marked = words and MARK.format("s", index) + words + MARK.format("e", index)
    return {**message, "content": message["content"].replace(words, marked, 1)}


class ChatTemplate:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    def apply(
        self, messages: list[Message], tools: list[object], prompt: bool = False
    ) -> tuple[str, list[Span]]:
        """The text, and the spans that the template marks, if it does."""
        if not self.tokenizer.chat_template:
            raise InputError(
                "the data has conversations, and the tokenizer has no chat template. "
                "Give --chat-template a Jinja file, or a model that has one."
            )
        settings: dict[str, Any] = {"tools": tools or None}
        template = self.tokenizer.get_chat_template(**settings)
        has_markers = bool(re.search(r"\{%-?\s*generation\s*-?%\}", template))
        settings |= self.tokenizer.special_tokens_map
        try:
            # transformers declares a str, and returns the texts and their spans.
            rendered: Any = render_jinja_template(
                [messages],
                chat_template=template,
                return_assistant_tokens_mask=has_markers,
                add_generation_prompt=prompt,
                **settings,
            )
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"the chat template, line {error.lineno}: {error.message}"
            ) from None
        except Exception as error:
            raise RecordError(f"the chat template refuses it: {error}") from None
        texts, spans = rendered
        return as_text(texts[0], "the chat"), spans[0] if has_markers else []

    @cached_property
    def special(self) -> re.Pattern[str]:
        added = sorted(self.tokenizer.get_added_vocab(), key=len, reverse=True)
        tokens = [re.escape(token) for token in added if token.strip()]
        return re.compile("|".join(tokens) or "(?!)")

    @cached_property
    def joints(self) -> list[str]:
        """What stands after each message's words, in a chat of four."""
        probe = alternate([MARK.format("e", index) for index in range(4)])
        pieces = re.split(MARK.format("e", r"\d"), self.apply(probe, [])[0])
        return pieces[1:] if len(pieces) == 5 else ["", "", "", pieces[-1]]

    @cached_property
    def terminator(self) -> re.Pattern[str]:
        """What closes a turn. The last, an earlier one and a tool call may differ."""
        _, earlier, _, last = self.joints
        closings = []
        if found := self.special.search(last):
            closings = [last[: found.end()].lstrip()]
            if found := self.special.match(earlier.lstrip()):
                closings.append(found[0])
        elif last:
            closings = [last.strip() or last]
        call = {
            "id": "123456789",
            "type": "function",
            "function": {"name": "f", "arguments": {}},
        }
        probe = alternate(["Hello", ""])
        probe[1]["tool_calls"] = [call]
        with suppress(RecordError):
            text = self.apply(probe, [])[0].rstrip()
            closings += [
                end for end in self.special.findall(text)[-1:] if text.endswith(end)
            ]
        return re.compile("|".join(map(re.escape, closings)) or "(?!)")

    @cached_property
    def has_generation_prompt(self) -> bool:
        question = alternate(["Hello"])
        return self.apply(question, [], prompt=True) != self.apply(question, [])

    def locate_words(
        self, messages: list[Message], tools: list[object], text: str
    ) -> Places:
        """Marks fewer messages, or none, if marking changes what is rendered."""
        for roles in (("assistant", "user", "tool"), ("assistant",)):
            marked, _ = self.apply(
                [
                    add_marks(message, index) if message["role"] in roles else message
                    for index, message in enumerate(messages)
                ],
                tools,
            )
            if MARKS.sub("", marked) == text:
                places, removed = {}, 0
                for mark in MARKS.finditer(marked):
                    places[mark[1], int(mark[2])] = mark.start() - removed
                    removed += len(mark[0])
                return places
        return {}

    def find_start(
        self, text: str, before: str, places: Places, index: int
    ) -> int | None:
        """`before` is what the model would be prompted with for turn `index`."""
        words = places.get(("s", index))
        # With no generation prompt, the turn's header lies in between.
        has_header = (
            words is not None
            and not self.has_generation_prompt
            and text[len(before) : words].strip()
        )
        if before and text.startswith(before) and not has_header:
            return len(before)
        if words is not None or ("e", index - 1) not in places:
            return words
        header = re.compile(r"\s*" + re.escape(self.joints[0].strip()) + r"\n*")
        found = header.match(text, places["e", index - 1])
        return found.end() if found and self.joints[0].strip() else None

    def close(self, text: str, end: int) -> int:
        """Moves `end` past a terminator that follows it."""
        found = re.compile(rf"\s*?(?:{self.terminator.pattern})").match(text, end)
        return found.end() if found else end

    def find_end(
        self, text: str, start: int, places: Places, index: int, has_calls: bool
    ) -> int | None:
        words = places.get(("e", index))
        if words is not None and not has_calls:
            return self.close(text, words)
        later = [
            at for (_, other), at in places.items() if other > index and at > start
        ]
        found = self.terminator.search(
            text, words or start, min(later, default=len(text))
        )
        return found.end() if found else None

    def render(self, messages: list[Message], tools: list[object]) -> Rendered:
        turns = [
            i for i, message in enumerate(messages) if message["role"] == "assistant"
        ]
        if not turns:
            raise RecordError("has no turn of the assistant's to train on")
        text, marked = self.apply(messages, tools)
        spans = {}
        if len(marked) == len(turns):
            for index, (first, last) in zip(turns, marked, strict=True):
                is_closed = self.terminator.search(text, first, last)
                spans[index] = first, last if is_closed else self.close(text, last)
            return Rendered(text, spans)

        places = self.locate_words(messages, tools, text)
        for index in turns:
            before = (
                self.apply(messages[:index], tools, prompt=True)[0] if index else ""
            )
            start = self.find_start(text, before, places, index)
            has_calls = "tool_calls" in messages[index]
            end = (
                None
                if start is None
                else self.find_end(text, start, places, index, has_calls)
            )
            if start is None or end is None or end < start:
                raise RecordError(
                    f"message {index} is not found in what the template renders. "
                    "Give a --chat-template with {% generation %} markers."
                )
            spans[index] = start, end
        return Rendered(text, spans)
