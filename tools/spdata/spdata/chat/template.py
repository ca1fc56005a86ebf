"""A chat template, bound to its arguments."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import jinja2
from transformers.utils.chat_template_utils import render_jinja_template

from ..errors import InputError, RecordError, ShapeError, excerpt
from ..fields import as_text
from ..limits import bound_template, check_text_length
from ..messages import Message
from ..tool_calls import Tool

Span = tuple[int, int]

# The date that Llama 3's templates use where they have no clock.
DEFAULT_DATE = "2024-07-26"
DATE_ARGUMENT = "strftime_now"
RESERVED_ARGUMENTS = (
    "messages",
    "conversations",
    "tools",
    "chat_template",
    "add_generation_prompt",
    "continue_final_message",
    "return_assistant_tokens_mask",
)

PROBE_TOOL: Tool = {
    "type": "function",
    "function": {
        "name": "zqtool",
        "description": "A tool.",
        "parameters": {
            "type": "object",
            "properties": {"zqkey": {"type": "string", "description": "A key."}},
            "required": ["zqkey"],
        },
    },
}


def check_arguments(arguments: Mapping[str, object]) -> None:
    for name in RESERVED_ARGUMENTS:
        if name in arguments:
            raise ShapeError(f"the template argument {name} is set by spdata")
    read_date(arguments)


def read_date(arguments: Mapping[str, object]) -> datetime:
    date = arguments.get(DATE_ARGUMENT, DEFAULT_DATE)
    try:
        return datetime.fromisoformat(str(date))
    except ValueError:
        raise ShapeError(
            f"the template argument {DATE_ARGUMENT} must be a date like "
            f"{DEFAULT_DATE}, not {excerpt(date)}"
        ) from None


class Template:
    def __init__(
        self, source: str, arguments: Mapping[str, object], has_tools: bool
    ) -> None:
        check_arguments(arguments)
        self.source = source
        self.has_markers = bool(re.search(r"\{%-?\s*generation\s*-?%\}", source))
        self.date = read_date(arguments)
        self.dates_shown: set[str] = set()
        self.arguments: dict[str, Any] = {**arguments, DATE_ARGUMENT: self.format_date}
        # A template for tool use may fail on a chat with no tools.
        self.probe_tools = [PROBE_TOOL] if has_tools else []

    def format_date(self, pattern: str) -> str:
        """Stands in for the clock, so that the tokens are the same on any day."""
        self.dates_shown.add(text := self.date.strftime(pattern))
        return text

    def run(
        self, messages: list[Message], tools: list[Tool], prompt: bool, markers: bool
    ) -> tuple[str, list[Span]]:
        settings = self.arguments | {"tools": tools or None}
        try:
            with bound_template(len(messages) + len(tools)):
                # transformers declares a str, and returns the texts and their spans.
                rendered: Any = render_jinja_template(
                    [messages],
                    chat_template=self.source,
                    return_assistant_tokens_mask=markers,
                    add_generation_prompt=prompt,
                    **settings,
                )
        except InputError:
            raise
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"the chat template, line {error.lineno}: {error.message}"
            ) from None
        except Exception as error:
            raise RecordError(
                f"the chat template refuses it: {str(error).rstrip('.')}. Change the "
                "record, or give another --chat-template."
            ) from None
        texts, spans = rendered
        check_text_length(len(texts[0]), is_rendered=True)
        return as_text(texts[0], "the chat"), spans[0] if markers else []

    def render(
        self, messages: list[Message], tools: list[Tool], prompt: bool = False
    ) -> str:
        return self.run(messages, tools, prompt, markers=False)[0]

    def render_with_spans(
        self, messages: list[Message], tools: list[Tool]
    ) -> tuple[str, list[Span]]:
        """With the spans of {% generation %} markers, if each turn has one."""
        text, spans = self.run(messages, tools, False, self.has_markers)
        turns = sum(message["role"] == "assistant" for message in messages)
        return text, spans if len(spans) == turns else []

    def probe(
        self,
        messages: list[Message],
        prompt: bool = False,
        tools: list[Tool] | None = None,
    ) -> str:
        """Renders a made-up chat. Empty if the template refuses it."""
        try:
            return self.render(messages, tools or self.probe_tools, prompt)
        except RecordError:
            return ""
