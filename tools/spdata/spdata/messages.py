"""Conversations in their many spellings, as transformers' messages."""

import itertools
from typing import Any

from .errors import RecordError, excerpt
from .fields import Fields, as_text
from .text_formats import parse_json

Message = dict[str, Any]

ROLES = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "function_call": "assistant",
    "tool": "tool",
    "observation": "tool",
    "function": "tool",
    "ipython": "tool",
}


def turn(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def alternate(texts: list[str]) -> list[Message]:
    """User and assistant turns, starting with the user's."""
    return list(map(turn, itertools.cycle(("user", "assistant")), texts))


def read_content(fields: Fields, key: str) -> str:
    if not isinstance(fields.require(key), list):
        return fields.text(key)
    parts = [Fields(part, fields.prefix + key) for part in fields.items(key)]
    if any(part.text("type", "text") != "text" for part in parts):
        raise RecordError(f"{fields.prefix}{key} has a part that is not text")
    return "".join(part.text("text") for part in parts)


def read_message(value: object, name: str) -> Message:
    fields = Fields(value, name)
    spelling = fields.text(fields.first("role", "from") or "role").strip().lower()
    if spelling not in ROLES:
        raise RecordError(
            f"{name} has the role {excerpt(spelling)}. Known: {', '.join(ROLES)}."
        )
    message = turn(ROLES[spelling], "")
    if fields.values.get("tool_calls"):
        message["tool_calls"] = fields.items("tool_calls")
    key = fields.first("content", "value")
    if key or "tool_calls" not in message:
        message["content"] = read_content(fields, key or "content")
    if spelling == "function_call":
        calls = parse_json(message["content"])
        message["content"] = ""
        message["tool_calls"] = [
            {"type": "function", "function": call}
            for call in (calls if isinstance(calls, list) else [calls])
        ]
    if fields.values.get("weight") == 0:
        message["weight"] = 0
    for extra in ("name", "tool_call_id", "reasoning_content"):
        if extra in fields:
            message[extra] = as_text(fields.values[extra], f"{name}.{extra}")
    return message


def read_messages(fields: Fields, key: str) -> list[Message]:
    """A single object stands for a list of one."""
    value = fields.require(key)
    if isinstance(value, dict):
        return [read_message(value, key)]
    return [
        read_message(item, f"{key}[{index}]")
        for index, item in enumerate(fields.items(key))
    ]


def is_conversation(fields: Fields, key: str) -> bool:
    """Whether a field that may be either is messages, and not plain text."""
    value = fields.require(key)
    if not isinstance(value, str):
        return isinstance(value, list | dict)
    if not value.lstrip().startswith("[{"):
        return False
    try:
        read_messages(fields, key)
    except RecordError:
        return False
    return True
