"""The labels are the assistant's turns and their terminators, under any template."""

from itertools import groupby

import pytest
from transformers import AutoTokenizer

from harness.hub import SMOLLM2, fetch
from harness.text import CHATML, make_tokenizer, spdata

MESSAGES = [
    {"role": "system", "content": "Say: the Work"},
    {"role": "user", "content": "the Work"},
    {"role": "assistant", "content": "the Work"},
    {"role": "user", "content": "Café?"},
    {"role": "assistant", "content": "Oui ☕"},
]

# Each template, and what it should train on.
TEMPLATES = {
    "plain": (CHATML, ["the Work<|end|>", "Oui ☕<|end|>"]),
    "marked": (
        "{% for m in messages %}<|start|>{{ m.role }}\n{% if m.role == 'assistant' %}"
        "{% generation %}{{ m.content }}{% endgeneration %}{% else %}{{ m.content }}"
        "{% endif %}<|end|>\n{% endfor %}",
        ["the Work<|end|>", "Oui ☕<|end|>"],
    ),
    "no-generation-prompt": (
        "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n"
        "{% endfor %}",
        ["the Work<|end|>", "Oui ☕<|end|>"],
    ),
    "instructions-in-brackets": (
        "{% for m in messages %}{% if m.role == 'assistant' %}"
        " {{ m.content | trim }} </s>"
        "{% else %}<s>[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}",
        [" the Work </s>", " Oui ☕ </s>"],
    ),
    "last-turn-differs": (
        "{% for m in messages %}<|start|>{{ m.role }}\n{% if loop.last and m.role == "
        "'assistant' %}<think></think>{% endif %}{{ m.content }}<|end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}",
        ["the Work<|end|>", "<think></think>Oui ☕<|end|>"],
    ),
    "eos-after-the-last-turn": (
        "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n"
        "{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n{% else %}</s>{% endif %}",
        ["the Work<|end|>", "Oui ☕<|end|>"],
    ),
    "no-special-tokens": (
        "{% for m in messages %}{{ m.role }}:\n{{ m.content }}\n###\n{% endfor %}"
        "{% if add_generation_prompt %}assistant:\n{% endif %}",
        ["the Work\n###", "Oui ☕\n###"],
    ),
}


def trained_texts(record, tokenizer):
    runs = groupby(record["labels"], lambda label: label != -100)
    return [tokenizer.decode(list(run)) for is_trained, run in runs if is_trained]


@pytest.mark.parametrize("name", TEMPLATES)
def test_template(encode, tokenizer, name):
    template, expected = TEMPLATES[name]
    (record,) = encode([{"messages": MESSAGES}], "--chat-template", template)
    whole = tokenizer.apply_chat_template(MESSAGES, chat_template=template)
    assert record["input_ids"] == whole.input_ids
    assert trained_texts(record, tokenizer) == expected


def test_a_tool_call_with_no_content(encode, tokenizer):
    call = {"type": "function", "function": {"name": "now"}}
    messages = [
        {"role": "user", "content": "Time?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "noon"},
        {"role": "assistant", "content": ""},
    ]
    (record,) = encode([{"messages": messages}])
    assert trained_texts(record, tokenizer) == ['{"name": "now"}<|end|>', "<|end|>"]


def test_smollm2(encode):
    fetch(SMOLLM2)
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    for messages in (MESSAGES, MESSAGES[1:]):
        (record,) = encode([{"messages": messages}], "--tokenizer", SMOLLM2)
        assert record["input_ids"] == tokenizer.apply_chat_template(messages).input_ids
        assert trained_texts(record, tokenizer) == [
            "the Work<|im_end|>",
            "Oui ☕<|im_end|>",
        ]


def test_show_marks_the_trained_tokens_and_escapes_control_characters(work, model):
    messages = [MESSAGES[1], {"role": "assistant", "content": "\x1b[2J"}]
    out, _ = spdata(
        work.data([{"messages": messages}] * 3), "--tokenizer", model, "--show=2"
    )
    assert out.count("<|start|>assistant\n⟦\\x1b[2J<|end|>⟧\n") == 2


def test_what_a_base_model_lacks_is_asked_for(work, refusal):
    base = "--tokenizer", make_tokenizer(work.path("base"), template=None, eos=None)
    assert "--chat-template" in refusal([{"messages": MESSAGES}], *base)
    assert "--eos-token" in refusal([{"text": "x"}], *base)
    assert "not in the vocabulary" in refusal(
        [{"text": "x"}], *base, "--eos-token", "<x>"
    )


def test_a_template_that_refuses_or_is_broken(refusal):
    records = [{"messages": MESSAGES}]
    refuses = "{{ raise_exception('no system turn') }}"
    assert "data.jsonl:1: the chat template refuses it: no system turn" in refusal(
        records, "--chat-template", refuses
    )
    assert "the chat template, line 1" in refusal(
        records, "--chat-template", "{% for %}"
    )
