"""Turns examples into records of token ids."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from . import examples
from .chat.formats import ChatFormat, ChatFormats
from .chat.sequences import (
    UNLIKE_INFERENCE,
    ChatRenderer,
    Findings,
    find_trained_turns,
    fit_thinking,
)
from .chat.template import Span
from .errors import InputError, RecordError
from .fields import Fields
from .long_texts import Encoded, check_fits_window, tokenize
from .messages import Message, is_conversation
from .notices import LeftOutError, Notice
from .options import Options
from .preferences import ANSWER_KEYS, NAME_THE_QUESTION
from .records import IGNORED, Ids, Preference, Record, Sequence, ids
from .shapes import recognise
from .token_records import read_token_record
from .tokenizer import Tokenizer, is_multimodal
from .tool_calls import link_results
from .training_keys import check_record

ANSWER_COLUMNS = {"completion", "response", "output"}.union(*ANSWER_KEYS)
EMPTY_ANSWER = Notice("an answer's cell is empty, so an empty answer is trained.")
NO_TEMPLATE_FOR_ARGUMENTS = Notice(
    "--template-args has no effect, since a plain prompt gets no chat template. "
    "To apply it, write the prompt as messages."
)
OTHER_ROLES_IN_ANSWER = Notice(
    "an answer has a user's or a tool's message, which is scored as part of it. To "
    "avoid that, end each answer with its first turn."
)


@dataclass
class Result:
    """What one record of the input gives."""

    # Several for a chat whose turns are apart, or for packed documents.
    records: list[Record] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    unused_columns: list[str] = field(default_factory=list)
    # For a `prompt` of plain text, whether it went through the chat template.
    has_template: bool | None = None
    # The record's file and line.
    where: str = ""


def label_spans(encoded: Encoded, spans: Iterable[Span]) -> Ids:
    """Labels every token that has a character in a span."""
    labels = np.full(len(encoded.tokens), IGNORED, np.int32)
    starts, ends = encoded.offsets.T
    # Sorted, whatever offsets a tokenizer gives to the space that it trims.
    starts, ends = (
        np.minimum.accumulate(starts[::-1])[::-1],
        np.maximum.accumulate(ends),
    )
    bounds = np.array(list(spans), np.int32).reshape(-1, 2)
    firsts = np.searchsorted(ends, bounds[:, 0], "right")
    for first, end in zip(firsts, np.searchsorted(starts, bounds[:, 1]), strict=True):
        labels[first:end] = encoded.tokens[first:end]
    return labels


def prepare_chat(messages: list[Message]) -> list[Message]:
    """A copy in which calls and results have ids, since answers share a prompt."""
    if not any("tool_calls" in message for message in messages):
        return messages
    messages = copy.deepcopy(messages)
    link_results(messages)
    return messages


class Encoder:
    def __init__(self, tokenizer: Tokenizer, task: str, options: Options) -> None:
        self.tokenizer, self.task, self.options = tokenizer, task, options
        self.formats = ChatFormats(tokenizer)
        self.is_multimodal = is_multimodal(tokenizer)
        self.eos, self.eos_text = tokenizer.eos_token_id, tokenizer.eos_token
        # Its settings may come from tokenizer.json, and would lose text in silence.
        self.backend = tokenizer.backend_tokenizer
        self.backend.no_truncation()
        self.backend.no_padding()

    def encode(self, fields: Fields) -> Result:
        result = Result()
        try:
            result.records = self.encode_fields(fields, result)
        except LeftOutError as error:
            return Result(findings=Findings({error.notice}))
        unread = [f"messages[].{key}" for key in sorted(result.findings.unread_keys)]
        result.unused_columns = fields.unused() + unread
        return result

    def encode_fields(self, fields: Fields, result: Result) -> list[Record]:
        label_names, findings = self.options.label_names, result.findings
        example = recognise(fields, self.task, label_names)
        if isinstance(example, examples.Tokens):
            records = read_token_record(fields, self.task, label_names)
            # Tokenized text often keeps the label of its class.
            has_verdict = isinstance(fields.values.get("label"), bool)
            is_answer = self.task == "lm" and (has_verdict or "labels" in fields)
            check_record(fields, self.task, is_answer, self.is_multimodal)
            return records
        is_answer = isinstance(example, examples.Chat | examples.Continuations)
        check_record(fields, self.task, is_answer, self.is_multimodal)
        if is_answer and ANSWER_COLUMNS & fields.empty_cells & fields.used:
            findings.notices.add(EMPTY_ANSWER)
        if "prompt" in fields.used and not is_conversation(fields, "prompt"):
            result.has_template = not isinstance(example, examples.Continuations)

        match example:
            case examples.Text(text):
                # Datasets keep their empty lines.
                return [self.encode_text(text, findings)] if text.strip() else []
            case examples.Segments(pieces):
                return [self.encode_segments(pieces)]
            case examples.Continuations():
                return [self.encode_continuations(example, findings)]
            case examples.Chat():
                return self.encode_chat(example, findings)
            case examples.ChatPreference():
                return [self.encode_chat_preference(example, findings)]
            case examples.LabelledText(text, pair, label):
                return [self.encode_labelled(text, pair, label)]

    def tokenize(self, text: str, add_special_tokens: bool) -> Encoded:
        return tokenize(self.backend, text, add_special_tokens)

    def encode_labelled(self, text: str, pair: str | None, label: int) -> Record:
        if pair is None:
            return Sequence(
                self.tokenize(text, add_special_tokens=True).tokens, label=label
            )
        check_fits_window(len(text) + len(pair), "a pair of texts")
        encoding = self.backend.encode(text, pair)
        types = ids(encoding.type_ids) if pair else None
        return Sequence(ids(encoding.ids), token_type_ids=types, label=label)

    def tokenize_document(self, text: str, findings: Findings) -> Encoded:
        """With the tokenizer's own BOS, once, and with one EOS."""
        if self.eos is None:
            raise InputError(
                "the tokenizer has no EOS to end documents with. Give --eos-token."
            )
        findings.add_stop(self.eos_text)
        tokens, offsets = self.tokenize(text, add_special_tokens=True)
        if tokens[:2].tolist() == [self.tokenizer.bos_token_id] * 2:
            tokens, offsets = tokens[1:], offsets[1:]
        if tokens[-1:].tolist() == [self.eos] and not offsets[-1].any():
            tokens, offsets = tokens[:-1], offsets[:-1]
        # A chat template puts a newline after the EOS of a text that it has rendered.
        if self.eos not in tokens[-1:] and not text.rstrip().endswith(self.eos_text):
            tokens = np.append(tokens, ids([self.eos]))
            offsets = np.vstack([offsets, ids([len(text), len(text) + 1])])
        return Encoded(tokens, offsets)

    def encode_text(self, text: str, findings: Findings) -> Record:
        if self.task == "mlm":
            return Sequence(self.tokenize(text, add_special_tokens=True).tokens)
        return Sequence(self.tokenize_document(text, findings).tokens)

    def encode_segments(self, pieces: list[tuple[str, bool]]) -> Record:
        """The segments hold their own BOS and EOS, as axolotl's do."""
        spans, end = [], 0
        for text, is_trained in pieces:
            end += len(text)
            if is_trained and text:
                spans.append((end - len(text), end))
        return self.label("".join(text for text, _ in pieces), spans)

    def label(self, text: str, spans: list[Span]) -> Record:
        encoded = self.tokenize(text, add_special_tokens=False)
        if not len(encoded.tokens):
            raise RecordError("has text of which the tokenizer makes no token")
        return Sequence(encoded.tokens, label_spans(encoded, spans))

    def share_prompt(self, sequences: list[Ids], length: int) -> Preference:
        """Prompt and answer together are then the tokens of their joint text."""
        prompts = np.array([tokens[:length] for tokens in sequences])
        differences = np.flatnonzero((prompts != prompts[0]).any(axis=0))
        shared = int(differences[0]) if len(differences) else length
        if shared == 0 and self.task == "dpo":
            raise RecordError(
                "has no prompt, and the tokenizer adds no BOS, so DPO has no token to "
                f"predict an answer from. {NAME_THE_QUESTION}"
            )
        if any(len(tokens) == shared for tokens in sequences):
            raise RecordError("has an empty answer")
        return Preference(
            sequences[0][:shared], [tokens[shared:] for tokens in sequences]
        )

    def encode_continuations(
        self, example: examples.Continuations, findings: Findings
    ) -> Record:
        findings.notices |= example.notices
        if self.options.template_args:
            findings.notices.add(NO_TEMPLATE_FOR_ARGUMENTS)
        # Each is tokenized whole, as the model will see it, since tokens can merge
        # at the join.
        prompt = example.prompt
        joint = [self.tokenize_document(prompt + a, findings) for a in example.answers]
        length = min(encoded.count_before(len(prompt)) for encoded in joint)
        if len(joint) > 1:
            return self.share_prompt([encoded.tokens for encoded in joint], length)
        labels = joint[0].tokens.copy()
        labels[:length] = IGNORED
        return Sequence(joint[0].tokens, labels)

    def choose_format(
        self,
        settings: examples.ChatSettings,
        answers: list[Message],
        findings: Findings,
    ) -> ChatFormat:
        arguments = self.options.template_args | settings.arguments
        form = self.formats.get(arguments, bool(settings.tools))
        return fit_thinking(form, answers, findings)

    def encode_chat(self, chat: examples.Chat, findings: Findings) -> list[Record]:
        messages = prepare_chat(chat.messages)
        trained = find_trained_turns(messages, chat.first_trained)
        answers = [messages[index] for index in trained]
        form = self.choose_format(chat.settings, answers, findings)
        renderer = ChatRenderer(form, messages, chat.settings.tools, trained, findings)
        texts = renderer.render(self.options.turns)
        return [self.label(rendered.text, rendered.spans) for rendered in texts]

    def encode_chat_preference(
        self, example: examples.ChatPreference, findings: Findings
    ) -> Record:
        findings.notices |= example.notices
        prompt, tools = example.prompt, example.settings.tools
        # One format serves all answers, so that they share their prompt.
        answered = [message for answer in example.answers for message in answer]
        form = self.choose_format(example.settings, answered, findings)
        sequences, lengths = [], []
        for answer in example.answers:
            if not answer or answer[0]["role"] != "assistant":
                raise RecordError(
                    "has an answer that does not start with the assistant's turn"
                )
            if any(message["role"] != "assistant" for message in answer):
                findings.notices.add(OTHER_ROLES_IN_ANSWER)
            messages = prepare_chat(prompt + answer)
            trained = find_trained_turns(messages, len(prompt))
            mode = self.options.turns if len(answer) == 1 else "whole"
            renderer = ChatRenderer(form, messages, tools, trained, findings)
            (rendered,) = renderer.render(mode)
            encoded = self.tokenize(rendered.text, add_special_tokens=False)
            sequences.append(encoded.tokens)
            lengths.append(encoded.count_before(rendered.spans[0][0]))
        if OTHER_ROLES_IN_ANSWER in findings.notices:
            # Its remedy serves for both, and --turns does not split an answer.
            findings.notices.discard(UNLIKE_INFERENCE)
        return self.share_prompt(sequences, min(lengths))
