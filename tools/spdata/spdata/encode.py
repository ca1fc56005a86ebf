"""Turns examples into records of token ids."""

import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from . import shapes
from .chat import ChatTemplate, Span
from .errors import InputError, RecordError
from .fields import Fields, as_integer
from .masks import read_mask
from .records import IGNORED, Ids, Preference, Record, Sequence, ids
from .tokenizer import Tokenizer


class Encoded(NamedTuple):
    tokens: list[int]
    # The characters of each token. Those that the tokenizer adds have none.
    offsets: list[Span]

    def count_before(self, character: int) -> int:
        """A token that merges across `character` counts as after it."""
        return next(
            (index for index, (_, end) in enumerate(self.offsets) if end > character),
            len(self.offsets),
        )


def label_spans(encoded: Encoded, spans: Iterable[Span]) -> Ids:
    """Labels every token that has a character in a span."""
    tokens, labels = (
        ids(encoded.tokens),
        np.full(len(encoded.tokens), IGNORED, np.int32),
    )
    starts, ends = np.array(encoded.offsets).T
    for start, end in spans:
        if len(inside := np.flatnonzero((ends > start) & (starts < end))):
            labels[inside[0] : inside[-1] + 1] = tokens[inside[0] : inside[-1] + 1]
    return labels


def share_prompt(sequences: list[list[int]], prompt_length: int) -> Preference:
    """Prompt and answer together are then the tokens of their joint text."""
    shared = len(os.path.commonprefix([tokens[:prompt_length] for tokens in sequences]))
    if shared == 0:
        raise RecordError("has no prompt that its answers share")
    if any(len(tokens) == shared for tokens in sequences):
        raise RecordError("has an empty answer")
    return Preference(
        ids(sequences[0][:shared]), [ids(tokens[shared:]) for tokens in sequences]
    )


class Encoder:
    def __init__(self, tokenizer: Tokenizer, task: str, label_names: list[str]) -> None:
        self.tokenizer, self.task, self.label_names = tokenizer, task, label_names
        self.template = ChatTemplate(tokenizer)
        self.eos = tokenizer.eos_token_id
        # Its settings may come from tokenizer.json, and would lose text in silence.
        self.backend = tokenizer.backend_tokenizer
        self.backend.no_truncation()
        self.backend.no_padding()

    def encode(self, fields: Fields) -> Record | None:
        """Nothing for a record with no text: datasets keep their empty lines."""
        match shapes.recognise(fields, self.task, self.label_names):
            case shapes.Text(text):
                return self.encode_text(text) if text.strip() else None
            case shapes.Continuations(prompt, answers):
                return self.encode_continuations(prompt, answers)
            case shapes.Chat() as chat:
                return self.encode_chat(chat)
            case shapes.ChatPreference() as preference:
                return self.encode_chat_preference(preference)
            case shapes.LabelledText(text, pair, label):
                encoding = self.backend.encode(text, pair)
                types = ids(encoding.type_ids) if pair else None
                return Sequence(ids(encoding.ids), token_type_ids=types, label=label)
            case shapes.Tokens():
                return self.copy_tokens(fields)

    def tokenize(self, text: str, add_special_tokens: bool) -> Encoded:
        encoding = self.backend.encode(text, add_special_tokens=add_special_tokens)
        return Encoded(encoding.ids, encoding.offsets)

    def tokenize_document(self, text: str) -> Encoded:
        """With the tokenizer's own BOS, once, and with one EOS."""
        if self.eos is None:
            raise InputError(
                "the tokenizer has no EOS to end documents with. Give --eos-token."
            )
        tokens, offsets = self.tokenize(text, add_special_tokens=True)
        if tokens[:2] == [self.tokenizer.bos_token_id] * 2:
            del tokens[0], offsets[0]
        if tokens[-1:] == [self.eos] and offsets[-1] == (0, 0):
            del tokens[-1], offsets[-1]
        if tokens[-1:] != [self.eos]:
            tokens.append(self.eos)
            offsets.append((len(text), len(text) + 1))
        return Encoded(tokens, offsets)

    def encode_text(self, text: str) -> Record:
        if self.task == "mlm":
            return Sequence(ids(self.backend.encode(text).ids))
        return Sequence(ids(self.tokenize_document(text).tokens))

    def encode_continuations(self, prompt: str, answers: list[str]) -> Record:
        # Each is tokenized whole, as the model will see it, since tokens can merge
        # at the join.
        joint = [self.tokenize_document(prompt + answer) for answer in answers]
        prompt_length = min(encoded.count_before(len(prompt)) for encoded in joint)
        if len(answers) > 1:
            return share_prompt([encoded.tokens for encoded in joint], prompt_length)
        labels = ids(joint[0].tokens)
        labels[:prompt_length] = IGNORED
        return Sequence(ids(joint[0].tokens), labels)

    def encode_chat(self, chat: shapes.Chat) -> Record:
        rendered = self.template.render(chat.messages, chat.tools)
        spans = [
            span
            for index, span in rendered.spans.items()
            if index >= chat.first_trained and chat.messages[index].get("weight") != 0
        ]
        if not spans:
            raise RecordError("has no turn of the assistant's to train on")
        encoded = self.tokenize(rendered.text, add_special_tokens=False)
        return Sequence(ids(encoded.tokens), label_spans(encoded, spans))

    def encode_chat_preference(self, example: shapes.ChatPreference) -> Record:
        sequences, prompt_lengths = [], []
        for answer in example.answers:
            if answer[0]["role"] != "assistant":
                raise RecordError(
                    "has an answer that does not start with the assistant's turn"
                )
            rendered = self.template.render(example.prompt + answer, example.tools)
            encoded = self.tokenize(rendered.text, add_special_tokens=False)
            sequences.append(encoded.tokens)
            prompt_lengths.append(
                encoded.count_before(rendered.spans[len(example.prompt)][0])
            )
        return share_prompt(sequences, min(prompt_lengths))

    def check_ids(self, values: object, key: str) -> Ids:
        if not isinstance(values, list) or not values:
            raise RecordError(f"{key} must be a list of token ids that is not empty")
        # A model's embedding may have more rows than its tokenizer has tokens, so
        # the upper bound is sprun's to check.
        tokens = [as_integer(value, key) for value in values]
        for index, token in enumerate(tokens):
            if not (0 <= token < 2**31 or (token == IGNORED and key == "labels")):
                raise RecordError(f"{key}[{index}] is {token}, which is no token's id")
        return ids(tokens)

    def copy_tokens(self, fields: Fields) -> Record:
        def read(key: str) -> Ids:
            return self.check_ids(fields.items(key), key)

        def read_prompt() -> Ids:
            is_empty = self.task == "reward" and not fields.items("prompt_ids")
            return ids([]) if is_empty else read("prompt_ids")

        if self.task != "lm" and (
            "startend_row_indices" in fields or fields.values.get("causal") is False
        ):
            raise RecordError("brings its own mask, which is for the task lm")
        if "ranked_ids" in fields:
            answers = [
                self.check_ids(item, "ranked_ids")
                for item in fields.items("ranked_ids")
            ]
            if len(answers) < 2:
                raise RecordError("ranked_ids must have at least two answers")
            return Preference(read_prompt(), answers)
        if self.task in ("reward", "dpo"):
            return Preference(read_prompt(), [read("chosen_ids"), read("rejected_ids")])

        if "attention_mask" in fields and 0 in fields.integers("attention_mask"):
            raise RecordError("attention_mask marks padding. Leave the padding out.")
        record = Sequence(read("input_ids"))
        if self.task == "lm":
            read_mask(fields, record)
        if self.task == "classify":
            record.label = shapes.read_label(fields, self.label_names)
        elif "labels" in fields:
            record.labels = read("labels")
        elif mask := fields.first("completion_mask", "assistant_masks"):
            flags = fields.integers(mask)
            if len(flags) != len(record):
                raise RecordError(
                    f"has {len(record)} input_ids and {len(flags)} {mask}"
                )
            record.labels = np.where(flags, record.input_ids, np.int32(IGNORED))
        if "token_type_ids" in fields and self.task != "lm":
            record.token_type_ids = read("token_type_ids")
        for key in ("labels", "token_type_ids"):
            if (values := getattr(record, key)) is not None and len(values) != len(
                record
            ):
                raise RecordError(
                    f"has {len(record)} input_ids and {len(values)} {key}"
                )
        return record
