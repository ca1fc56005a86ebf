"""Recognises a record's shape, and reduces it to one of a few examples."""

import os
from dataclasses import dataclass, field

from .errors import RecordError, excerpt
from .fields import Fields, as_integer, as_text
from .messages import (
    Message,
    alternate,
    is_conversation,
    read_messages,
    turn,
)


@dataclass
class Text:
    text: str


@dataclass
class Continuations:
    """Plain text, and what follows it: one completion, or answers, best first."""

    prompt: str
    answers: list[str]


@dataclass
class Chat:
    """The assistant's turns from `first_trained` on are trained."""

    messages: list[Message]
    first_trained: int = 0
    tools: list[object] = field(default_factory=list)


@dataclass
class ChatPreference:
    prompt: list[Message]
    answers: list[list[Message]]
    tools: list[object] = field(default_factory=list)


@dataclass
class LabelledText:
    text: str
    pair: str | None
    label: int


@dataclass
class Tokens:
    fields: Fields


Example = Text | Continuations | Chat | ChatPreference | LabelledText | Tokens

CHAT_KEYS = ("messages", "conversations", "conversation")


def is_preference(fields: Fields) -> bool:
    signs = [("chosen", "rejected"), ("src", "response", "sort"), ("prompt_ids",)]
    return any(all(key in fields for key in keys) for keys in signs)


def read_tools(fields: Fields) -> list[object]:
    return fields.items("tools") if fields.values.get("tools") else []


def with_system(fields: Fields, messages: list[Message]) -> list[Message]:
    system = fields.text("system", "")
    if not system or (messages and messages[0]["role"] == "system"):
        return messages
    return [turn("system", system), *messages]


def read_alpaca_prompt(fields: Fields) -> list[Message]:
    texts = []
    for pair in fields.items("history") if fields.values.get("history") else []:
        if not isinstance(pair, list) or len(pair) != 2:
            raise RecordError(
                f"history must hold [question, answer] pairs, not {excerpt(pair)}"
            )
        texts += [as_text(text, "history") for text in pair]
    parts = (
        fields.text("instruction"),
        fields.text(fields.first("input") or "context", ""),
    )
    return alternate([*texts, "\n".join(filter(None, parts))])


def read_paddle_turns(fields: Fields, unanswered: int) -> list[Message]:
    sources = fields.texts("src")
    targets = fields.texts("tgt") if "tgt" in fields else []
    if len(sources) != len(targets) + unanswered:
        raise RecordError(
            f"src has {len(sources)} turns, so tgt must have "
            f"{len(sources) - unanswered}, not {len(targets)}"
        )
    texts = [text for pair in zip(sources, targets, strict=False) for text in pair]
    return alternate(texts + sources[len(targets) :])


def read_turns(fields: Fields, key: str, role: str) -> list[Message]:
    """Messages, or plain text as one turn of `role`."""
    if is_conversation(fields, key):
        return read_messages(fields, key)
    return [turn(role, fields.text(key))]


def read_paddle_answers(fields: Fields) -> list[list[Message]]:
    ranks = fields.integers("sort")
    # Some releases wrap each response in a list of one.
    responses = [
        as_text(
            item[0] if isinstance(item, list) and len(item) == 1 else item, "response"
        )
        for item in fields.items("response")
    ]
    if len(ranks) != len(responses) or len(set(ranks)) != len(ranks) or len(ranks) < 2:
        raise RecordError(
            "sort must give each of two or more responses a different rank"
        )
    ranked = sorted(zip(ranks, responses, strict=True), reverse=True)
    return [[turn("assistant", response)] for _, response in ranked]


def split_shared_text(answers: list[str]) -> Continuations:
    """For answers that each hold their prompt."""
    shared = os.path.commonprefix(answers)
    # Where turns are marked, the answers' own first words stay theirs.
    marker = "\n\nAssistant:"
    if marker in shared:
        prompt = shared[: shared.rindex(marker) + len(marker)]
    else:
        prompt = shared[: max(shared.rfind(" "), shared.rfind("\n"), 0)]
    return Continuations(prompt, [answer[len(prompt) :] for answer in answers])


def read_preference_prompt(fields: Fields) -> list[Message]:
    if "instruction" in fields:
        return read_alpaca_prompt(fields)
    if key := fields.first("prompt", "question", *CHAT_KEYS):
        return read_turns(fields, key, "user")
    raise RecordError("prompt is missing, and chosen and rejected do not hold one")


def read_preference(fields: Fields) -> Example:
    if "sort" in fields and "chosen" not in fields:
        prompt, answers = read_paddle_turns(fields, 1), read_paddle_answers(fields)
        return ChatPreference(with_system(fields, prompt), answers)

    keys = ("chosen", "rejected")
    is_plain = not any(is_conversation(fields, key) for key in keys) and not (
        fields.first("instruction", "question", *CHAT_KEYS)
        or ("prompt" in fields and is_conversation(fields, "prompt"))
        or ("prompt" in fields and fields.text("system", ""))
    )
    if is_plain:
        texts = [fields.text(key) for key in keys]
        return (
            Continuations(fields.text("prompt"), texts)
            if "prompt" in fields
            else split_shared_text(texts)
        )

    answers = [read_turns(fields, key, "assistant") for key in keys]
    if not all(answers):
        raise RecordError("chosen or rejected is empty")
    if answers[0][0]["role"] == "assistant":
        prompt = read_preference_prompt(fields)
    else:
        prompt = []
        while all(len(answer) > 1 and answer[0] == answers[0][0] for answer in answers):
            prompt.append(answers[0][0])
            answers = [answer[1:] for answer in answers]
        if not prompt or any(answer[0]["role"] != "assistant" for answer in answers):
            raise RecordError(
                "chosen and rejected must agree up to a turn of the assistant's"
            )
    return ChatPreference(with_system(fields, prompt), answers, read_tools(fields))


def read_completion(fields: Fields, key: str) -> Example:
    is_chat = is_conversation(fields, "prompt") or is_conversation(fields, key)
    if not is_chat and not fields.text("system", ""):
        return Continuations(fields.text("prompt"), [fields.text(key)])
    prompt = with_system(fields, read_turns(fields, "prompt", "user"))
    messages = prompt + read_turns(fields, key, "assistant")
    return Chat(messages, len(prompt), read_tools(fields))


def read_language_example(fields: Fields) -> Example:
    if key := fields.first(*CHAT_KEYS):
        messages = read_messages(fields, key)
    elif "instruction" in fields:
        answer = fields.text(fields.first("output", "response") or "output")
        messages = [*read_alpaca_prompt(fields), turn("assistant", answer)]
    elif "prompt" in fields and (
        fields.first("completion", "response") or "text" not in fields
    ):
        return read_completion(
            fields, fields.first("completion", "response") or "completion"
        )
    elif "src" in fields and "tgt" in fields:
        messages = read_paddle_turns(fields, 0)
    elif "text" in fields or "text" in fields.nulls:
        return Text(fields.text("text", ""))
    else:
        raise RecordError(
            "has no shape that spdata knows. Its keys are "
            f"{excerpt(list(fields.values), 200)}. Rename them with --columns OLD=NEW "
            "to text, to messages, or to prompt and completion."
        )
    return Chat(with_system(fields, messages), tools=read_tools(fields))


def read_label(fields: Fields, names: list[str]) -> int:
    value = fields.require("label")
    if isinstance(value, str) and value.strip() in names:
        return names.index(value.strip())
    try:
        label = as_integer(value, "label")
    except RecordError as error:
        raise RecordError(
            f"{error}. List the labels in order with --label-names."
        ) from None
    if not 0 <= label < (len(names) or 2**31):
        raise RecordError(f"label is {label}, which is no class's number")
    return label


def recognise(fields: Fields, task: str, label_names: list[str]) -> Example:
    wants_preference = task in ("reward", "dpo")
    if "prompt_ids" in fields if wants_preference else "input_ids" in fields:
        return Tokens(fields)
    if wants_preference:
        return read_preference(fields)
    if task == "mlm":
        return Text("" if "text" in fields.nulls else fields.text("text"))
    if task == "classify":
        text = fields.text(
            fields.first("text", "sentence", "sentence1", "premise") or "text"
        )
        pair = fields.first("text_pair", "sentence2", "hypothesis")
        return LabelledText(
            text, pair and fields.text(pair), read_label(fields, label_names)
        )
    if is_preference(fields) and "messages" not in fields:
        raise RecordError("is preference data. Give --task reward or --task dpo.")
    return read_language_example(fields)
