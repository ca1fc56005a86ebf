"""Finds the assistant's turns in what a chat template renders.

Few templates mark those turns, and many render a turn differently once another
follows it. So the conversation is rendered again with a mark at each end of the
assistant's words. A turn then runs from the end of its generation prompt to the
end of the terminator that follows those words.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jinja2
from transformers.utils.chat_template_utils import render_jinja_template

from .errors import InputError, RecordError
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


def add_marks(message: Message, index: int) -> Message:
    """Inside any space at the ends, which a template may trim."""
    words = message["content"].strip()
    if message["role"] != "assistant" or not words:
        return message
    marked = MARK.format("s", index) + words + MARK.format("e", index)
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
        except (jinja2.TemplateError, TypeError, ValueError, LookupError) as error:
            raise RecordError(f"the chat template refuses it: {error}") from None
        texts, spans = rendered
        return texts[0], spans[0] if has_markers else []

    @cached_property
    def terminator(self) -> str:
        """What closes the assistant's turn, without the separator after it."""
        words = MARK.format("e", 0)
        text, _ = self.apply(alternate(["Hello", words]), [])
        closing = text.partition(words)[2]
        added = sorted(self.tokenizer.get_added_vocab(), key=len, reverse=True)
        special = [re.escape(token) for token in added if token.strip()]
        if special and (found := re.search("|".join(special), closing)):
            return closing[: found.end()].lstrip()
        return closing.strip() or closing

    @cached_property
    def has_generation_prompt(self) -> bool:
        question = alternate(["Hello"])
        return self.apply(question, [], prompt=True) != self.apply(question, [])

    def locate_words(
        self, messages: list[Message], tools: list[object], text: str
    ) -> dict[tuple[str, int], int]:
        """Where each mark falls in `text`. Empty if marks changed the rendering."""
        marked, _ = self.apply(
            list(map(add_marks, messages, range(len(messages)))), tools
        )
        if MARKS.sub("", marked) != text:
            return {}
        places, removed = {}, 0
        for mark in MARKS.finditer(marked):
            places[mark[1], int(mark[2])] = mark.start() - removed
            removed += len(mark[0])
        return places

    def close(self, text: str, end: int) -> int:
        """Moves `end` past a terminator that follows it."""
        found = re.compile(r"\s*?" + re.escape(self.terminator)).match(text, end)
        return found.end() if found else end

    def render(self, messages: list[Message], tools: list[object]) -> Rendered:
        turns = [
            i for i, message in enumerate(messages) if message["role"] == "assistant"
        ]
        if not turns:
            raise RecordError("has no turn of the assistant's to train on")
        text, marked = self.apply(messages, tools)
        if len(marked) == len(turns):
            closed = [
                (
                    start,
                    end
                    if self.terminator in text[start:end]
                    else self.close(text, end),
                )
                for start, end in marked
            ]
            return Rendered(text, dict(zip(turns, closed, strict=True)))

        places, spans = self.locate_words(messages, tools, text), {}
        for index in turns:
            start = places.get(("s", index))
            if index > 0:
                before, _ = self.apply(messages[:index], tools, prompt=True)
                # With no generation prompt, the turn's header lies in between.
                has_header = (
                    start is not None
                    and not self.has_generation_prompt
                    and text[len(before) : start].strip()
                )
                if text.startswith(before) and not has_header:
                    start = len(before)
            end = places.get(("e", index))
            if start is not None and (end is None or "tool_calls" in messages[index]):
                end = (
                    text.find(self.terminator, end or start)
                    if self.terminator
                    else None
                )
            if start is None or end is None or end < start:
                raise RecordError(
                    f"message {index} is not found in what the template renders. "
                    "Give a --chat-template with {% generation %} markers."
                )
            spans[index] = start, self.close(text, end)
        return Rendered(text, spans)
