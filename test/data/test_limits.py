"""Below the stated limits, a record's cost is linear. Above them, it is refused."""

import random

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from harness.programs import ROOT
from spdata import limits, long_texts
from spdata.chat import sequences
from spdata.chat.template import Template
from spdata.errors import RecordError

from . import imitations
from .imitations import assistant, chat, user

PROSE = (ROOT / "LICENSE").read_text()


@pytest.fixture
def small_windows(monkeypatch):
    for name, size in {"WINDOW": 512, "MARGIN": 64, "WIDEST_WINDOW": 8192}.items():
        monkeypatch.setattr(long_texts, name, size)


def make_backend(kind):
    if kind == "wordpiece":
        backend = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        backend.normalizer = normalizers.BertNormalizer()
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(special_tokens=["[UNK]"])
    else:
        # As Llama 2's, which takes a whole text for one word.
        backend = Tokenizer(models.BPE(unk_token="<unk>"))
        backend.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
        trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<unk>"])
    backend.train_from_iterator(PROSE.splitlines(), trainer)
    return backend


@pytest.mark.parametrize("kind", ["bytes", "wordpiece", "metaspace"])
def test_windows_give_the_whole_texts_tokens(small_windows, tokenizer, kind):
    backend = tokenizer.backend_tokenizer if kind == "bytes" else make_backend(kind)
    pieces = [
        *PROSE.split("."),
        " " * 701,
        "t" * 999,
        "12" * 400,
        "語🙂" * 150,
        "<|end|>",
    ]
    for seed in range(5):
        text = "".join(random.Random(seed).sample(pieces, len(pieces)))
        whole, joined = backend.encode(text), long_texts.tokenize(backend, text, True)
        assert joined.tokens.tolist() == whole.ids
        assert np.array_equal(joined.offsets, whole.offsets)


def test_a_run_that_no_window_holds_is_refused(small_windows):
    with pytest.raises(RecordError, match="cannot be tokenized in parts"):
        long_texts.tokenize(make_backend("wordpiece"), "a" + " " * 9000 + "b", True)


def test_a_text_past_the_limit_is_refused(refusal):
    assert "the limit is 33,554,432" in refusal([{"text": "a" * (2**25 + 1)}])


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}"
            "{% endfor %}{% endfor %}",
            "runs out of time",
        ),
        ("{{ 9 ** (9 ** 10) }}", "runs out of time"),
        ("{{ 'a'.center(10 ** 10) }}", "runs out of memory"),
        ("{{ 'a' * (messages | length * 2 ** 25) }}", "the limit is 33,554,432"),
    ],
)
def test_a_template_is_bounded(refusal, monkeypatch, source, named):
    if "time" in named:
        monkeypatch.setattr(limits, "TEMPLATE_SECONDS", 0.2)
    records = chat(user("a"), assistant("b"))
    assert named in refusal(records, "--chat-template", source)


def make_trajectory(turns, **keys):
    """Questions, each answered after two calls of a tool."""
    messages = []
    for number in range(turns // 3):
        call = {"function": {"name": "find", "arguments": {"page": number}}}
        search = [
            assistant("", tool_calls=[call], **keys),
            {"role": "tool", "content": f"page {number}"},
        ]
        messages += [
            user(f"Q{number}"),
            *search,
            *search,
            assistant(f"A{number}", **keys),
        ]
    return chat(*messages)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("TOOLS", {}),
        ("CLOSES_NO_TURN", {}),
        ("THINKS_BY_DEFAULT", {"reasoning_content": "Hm."}),
        ("CHANNELS", {"reasoning_content": "Hm."}),
    ],
)
def test_a_long_chat_gives_what_its_turns_would(render, monkeypatch, name, keys):
    source, records = getattr(imitations, name), make_trajectory(36, **keys)
    in_blocks = render(source, records)[0]
    monkeypatch.setattr(sequences, "LONG_CHAT_TURNS", 100)
    assert in_blocks == render(source, records)[0]


def test_a_long_chat_is_rendered_in_linear_time(render, monkeypatch):
    rendered, run = [], Template.run

    def count(template, messages, *words, **keys):
        rendered[-1] += len(messages)
        return run(template, messages, *words, **keys)

    monkeypatch.setattr(Template, "run", count)
    for turns in (60, 240):
        rendered.append(0)
        render(imitations.TOOLS, make_trajectory(turns))
    assert rendered[1] < 5 * rendered[0]


def test_too_many_turns_apart_are_refused(render):
    records = make_trajectory(1002)
    said = render(imitations.TOOLS, records, "--turns", "each", status=2)[1]
    assert "the limit for that is 1,000 turns" in said
