"""Turns a chat into the texts that are trained on: one, or one for each turn.

A trained turn has the context that the model gets at inference, and all that it
must generate, through the token that stops it.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate

from ..errors import RecordError, excerpt
from ..limits import check_turns_apart
from ..messages import WEIGHT, Message, alternate
from ..notices import Notice
from ..tool_calls import Tool
from . import losses
from .blocks import join_blocks
from .formats import ChatFormat
from .template import DATE_ARGUMENT, DEFAULT_DATE, Span
from .turns import Turn, TurnRenderer
from .whole import WholeChat

LONG_CHAT_TURNS = 32

SPLIT = Notice(
    "each trained turn is a sequence of its own, because the chat template renders "
    "a turn differently once the chat goes on.",
    is_warning=False,
)
FIXED_DATE = Notice(
    f"the chat template shows today's date, which is fixed at {DEFAULT_DATE}. To "
    f"""change it, give --template-args '{{"{DATE_ARGUMENT}": "YYYY-MM-DD"}}'.""",
    is_warning=False,
)
UNLIKE_INFERENCE = Notice(
    "in the whole chat, the chat template gives a turn another prompt or ending than "
    "it has at inference. --turns each would train each turn as inference has it."
)
# A plain chat loses none of its text by this, and is what apply_chat_template gives.
EARLIER_TURNS_DIFFER = Notice(
    "the chat template gives a chat's earlier turns another prompt or ending than they "
    "have at inference. --turns each would train each turn as inference has it.",
    is_warning=False,
)
PROMPT_MISMATCH = Notice(
    "a turn does not continue the chat template's generation prompt, so it is trained "
    "in another context than at inference. A prompt that opens a reasoning block "
    "needs a turn with reasoning, and one that closes it a turn with none: change "
    "the data, or --template-args."
)
NO_STOP_TOKEN = Notice(
    "a turn does not end with a special token, so generation will not stop by itself. "
    "Give a --chat-template that ends turns with one of the tokenizer's."
)


def thinking_switched(argument: str) -> Notice:
    return Notice(
        f"rendered with the template argument {argument}, to fit whether a turn has "
        "reasoning. Pass the same at inference, or choose with --template-args.",
        is_warning=False,
    )


@dataclass
class Rendered:
    text: str
    spans: list[Span]


@dataclass
class Findings:
    """What rendering found out, beside the texts."""

    notices: set[Notice] = field(default_factory=set)
    stop_tokens: set[str] = field(default_factory=set)
    unread_keys: set[str] = field(default_factory=set)
    has_turns_apart: bool = False

    def add_stop(self, token: str | None) -> None:
        if token:
            self.stop_tokens.add(token)
        else:
            self.notices.add(NO_STOP_TOKEN)


def find_trained_turns(messages: list[Message], first: int) -> list[int]:
    turns = [
        index
        for index, message in enumerate(messages)
        if message["role"] == "assistant" and index >= first and WEIGHT not in message
    ]
    if not turns:
        raise RecordError("has no turn of the assistant's to train on")
    return turns


def fit_thinking(
    form: ChatFormat, messages: list[Message], findings: Findings
) -> ChatFormat:
    """A model reasons only if its prompt lets it, which is not always the default."""
    thoughts = map(form.reasoning.read, messages)
    if any(thought and thought.reasoning for thought in thoughts) and (
        switched := form.switch_thinking(True)
    ):
        findings.notices.add(thinking_switched(switched[1]))
        return switched[0]
    return form


@lru_cache(64)
def can_follow_prompt(form: ChatFormat) -> bool:
    """Whether --turns each would give an answer with no reasoning its own prompt."""
    question, answer = alternate(["Hello", "Hi"])
    tools = form.template.probe_tools
    with suppress(RecordError):
        if TurnRenderer(form, [question], tools).render(answer).follows_prompt:
            return True
    return bool(form.switch_thinking(False))


class ChatRenderer:
    def __init__(
        self,
        form: ChatFormat,
        messages: list[Message],
        tools: list[Tool],
        trained: list[int],
        findings: Findings,
    ) -> None:
        losses.check_calls(form, messages)
        self.form, self.messages, self.trained = form, messages, trained
        self.findings, self.notices = findings, findings.notices
        self.adapted = list(map(form.adapt, messages))
        self.given_tools, self.tools = tools, form.tools.adapt_tools(tools)

    @cached_property
    def whole(self) -> WholeChat:
        return WholeChat(self.form, self.adapted, self.tools)

    def is_plain(self) -> bool:
        """Whether the chat is only text, with no tools and no reasoning."""
        return not self.tools and not any(
            message["role"] == "tool"
            or "tool_calls" in message
            or self.form.reasoning.read(message)
            for message in self.messages
        )

    def note_lost(self, indices: set[int]) -> None:
        for index in indices:
            role = self.messages[index]["role"]
            self.notices.add(losses.LOST_BY_ROLE.get(role, losses.LOST_TEXT))

    def find_lost_context(self) -> set[int]:
        history = self.adapted[: self.trained[-1]]
        if not history:
            return set()
        return losses.find_lost_context(self.form, history, self.tools)

    def whole_loses_text(self) -> bool:
        """Whether a turn's own rendering has text that the whole chat's lacks."""
        places, first_turn = self.whole.places, self.trained[0]
        # Some templates move the system prompt to the last question.
        has_system = self.messages[0]["role"] in ("system", "developer")
        answer = places.get(("s", first_turn), len(self.whole.text))
        if has_system and places.get(("e", 0), 0) > answer:
            return True
        if has_system and self.whole.lost == {0}:
            return 0 not in self.find_lost_context()
        return bool(self.whole.lost)

    def name_difference(self, last_start: int) -> Notice:
        """How a whole plain chat differs from inference, judged by its last turn."""
        last = self.trained[-1]
        if self.whole.measure_prompt(last) is not None:
            return EARLIER_TURNS_DIFFER
        if switched := self.form.switch_thinking(False):
            prompt = switched[0].template.probe(self.adapted[:last], prompt=True)
            if prompt == self.whole.text[:last_start]:
                return thinking_switched(switched[1])
        return UNLIKE_INFERENCE if can_follow_prompt(self.form) else PROMPT_MISMATCH

    def render_plain(self) -> Rendered:
        whole, boundaries = self.whole, self.form.boundaries
        spans = list(map(whole.find_turn, self.trained))
        has_earlier_turn = self.trained[0] < len(self.messages) - 1
        if whole.has_other_context or (
            has_earlier_turn and boundaries.rewrites_earlier_answers
        ):
            self.notices.add(self.name_difference(spans[-1][0]))
        self.note_lost(whole.lost)
        self.findings.add_stop(boundaries.stop_token)
        return Rendered(whole.text, spans)

    def render_turn(self, index: int) -> Turn:
        history, message = self.adapted[:index], self.messages[index]
        try:
            turn = TurnRenderer(self.form, history, self.tools).render(message)
        except RecordError:
            # A greeting before any question has no prompt, and is only in the whole.
            start, end = self.whole.find_turn(index)
            text = self.whole.text[:end]
            stop = self.form.boundaries.find_last_token(text)
            return Turn(text, start, end, stop, not self.whole.has_other_context)
        if not turn.follows_prompt and (switched := self.form.switch_thinking(False)):
            other = TurnRenderer(switched[0], history, self.tools).render(message)
            if other.follows_prompt:
                self.notices.add(thinking_switched(switched[1]))
                return other
        return turn

    def render_turns(self) -> list[Turn]:
        turns = list(map(self.render_turn, self.trained))
        for index, turn in zip(self.trained, turns, strict=True):
            self.notices |= losses.check_turn(self.form, self.messages[index], turn)
            self.findings.add_stop(turn.stop_token)
            if not turn.follows_prompt:
                self.notices.add(PROMPT_MISMATCH)
        self.notices |= losses.check_tools(self.form, self.tools)
        self.note_lost(self.find_lost_context())
        return turns

    def join(self, turns: list[Turn]) -> Rendered | None:
        """One text that starts with each of the turns, if there is one."""
        texts = [turns[-1].text]
        if self.trained[-1] < len(self.messages) - 1:
            texts.insert(0, self.whole.text)
        for text in texts:
            if all(text.startswith(turn.text[: turn.end]) for turn in turns):
                return Rendered(text, [(turn.start, turn.end) for turn in turns])
        return None

    def join_long_chat(self) -> Rendered | None:
        """What `join` would give, without rendering each turn after the whole past."""
        findings = Findings()

        def render_block(messages: list[Message], trained: list[int]) -> list[Turn]:
            part = ChatRenderer(
                self.form, messages, self.given_tools, trained, findings
            )
            return part.render_turns()

        try:
            joined = join_blocks(self.messages, self.trained, render_block)
        except RecordError:
            return None
        last = self.render_turn(self.trained[-1])
        if not joined or joined[0] != last.text[: last.end]:
            return None
        self.notices |= findings.notices
        self.findings.stop_tokens |= findings.stop_tokens
        self.note_lost(self.find_lost_context())
        return Rendered((self.join([last]) or last).text, joined[1])

    def check_cost_of_turns(self) -> None:
        if len(self.trained) > 1:
            lengths = list(accumulate(len(str(message)) for message in self.messages))
            check_turns_apart(len(self.trained), sum(lengths[i] for i in self.trained))

    def force_whole(self, turns: list[Turn]) -> Rendered:
        text, spans = self.whole.text, []
        for index, turn in zip(self.trained, turns, strict=True):
            if text.startswith(turn.text[: turn.end]):
                spans.append((turn.start, turn.end))
                continue
            spans.append(self.whole.find_turn(index))
            found = Turn(text, *spans[-1])
            self.notices |= losses.check_turn(self.form, self.messages[index], found)
            self.notices.add(UNLIKE_INFERENCE)
        self.note_lost(self.whole.lost - set(self.trained))
        return Rendered(text, spans)

    def choose_texts(self, mode: str) -> list[Rendered]:
        if mode != "each" and self.is_plain() and not self.whole_loses_text():
            return [self.render_plain()]
        is_long = len(self.trained) > LONG_CHAT_TURNS
        if mode != "each" and is_long and (joined := self.join_long_chat()):
            return [joined]
        self.check_cost_of_turns()
        turns = self.render_turns()
        if mode != "each" and (joined := self.join(turns)):
            return [joined]
        if mode == "whole":
            return [self.force_whole(turns)]
        self.findings.has_turns_apart = len(turns) > 1
        if mode == "auto":
            self.notices.add(SPLIT)
        return [Rendered(turn.text, [(turn.start, turn.end)]) for turn in turns]

    def render(self, mode: str) -> list[Rendered]:
        """`mode` is the value of --turns."""
        texts = self.choose_texts(mode)
        dates = self.form.template.dates_shown
        if DATE_ARGUMENT not in self.form.arguments and any(
            date in texts[0].text for date in dates
        ):
            self.notices.add(FIXED_DATE)
        self.findings.unread_keys |= self.form.find_unread_keys(self.messages)
        for name in self.form.list_unread_arguments():
            self.notices.add(
                Notice(f"the chat template does not read the argument {excerpt(name)}.")
            )
        return texts
