"""A key that says what is trained, weighted or separate is followed or refused."""

import json

import pytest

from harness.programs import read_lines, refused, run
from harness.text import make_tokenizer, spdata

from .imitations import PLAIN, assistant, chat, template, user

GOOD = chat(user("Q"), assistant("Y"))[0]
BAD = chat(user("Q"), assistant("N"))[0]
TOKENS = {"input_ids": [5, 6, 7, 8, 9]}
PAIR = {"prompt": "a", "chosen": " b", "rejected": " c"}


def test_turns_that_are_marked_as_not_trained(render):
    marks = [
        {"weight": 0.0},
        {"loss": False},
        {"loss_scale": 0},
        {"train": False},
        {"training": "false"},
        {"loss_mask": 0},
        {"step_loss_mask": 0},
        {"masked": True},
    ]
    asked = user("Q") | {"weight": 0}
    records = [
        chat(asked, assistant("N", **mark), asked, assistant("Y", loss=True))[0]
        for mark in marks
    ]
    expected = "<|user|>Q<|model|>N<|end|><|user|>Q<|model|>⟦Y<|end|>⟧"
    assert render(PLAIN, records)[0] == [expected] * len(marks)


@pytest.mark.parametrize("key", ["label", "kto_tag", "weight", "loss"])
def test_records_that_are_marked_as_not_trained(render, key):
    records = [BAD | {key: False}, GOOD | {key: True}, BAD | {key: "FALSE"}]
    sequences, said = render(PLAIN, records)
    assert sequences == ["<|user|>Q<|model|>⟦Y<|end|>⟧"]
    assert f"left out, because {key} is" in said
    assert len(render(PLAIN, records, "--columns", f"{key}=unused")[0]) == 3


@pytest.mark.parametrize(
    ("record", "named"),
    [
        (chat(user("Q"), assistant("A", weight=0.5))[0], "messages[1].weight is 0.5"),
        (chat(user("Q"), assistant("A", loss_scale=2))[0], "loss_scale is 2"),
        (chat(user("Q"), assistant("A", mask=1))[0], "mask means"),
        (chat(user("Q"), assistant("A", train_detail=[{}]))[0], "train_detail"),
        (chat(user("Q") | {"train": True}, assistant("A"))[0], "a user message"),
        (
            chat(user("Q"), assistant([{"text": "A", "train": False}]))[0],
            "masks a part",
        ),
        (chat(user("Q") | {"masked": False}, assistant("A"))[0], "masked asks"),
        (GOOD | {"loss_scale": "last_round"}, "loss_scale is"),
        (GOOD | {"train_on_eos": "last"}, "chooses what is trained"),
        (GOOD | {"weight": "[0, 1]"}, "weights the loss"),
        (GOOD | {"label": 0}, "label is 0"),
        (GOOD | {"sample_weight": 0.3}, "sample_weight is 0.3"),
        (GOOD | {"loss_mask": [0, 1]}, "only beside input_ids"),
        (GOOD | {"images": ["a.png"]}, "reads only text"),
        (
            chat(user("Q") | {"images": ["a.png"]}, assistant("A"))[0],
            "messages[0].images is not text",
        ),
        (TOKENS | {"pixel_values": [[0.5]]}, "reads only text"),
        (TOKENS | {"advantages": -1.5}, "reinforcement learning"),
        (TOKENS | {"weights": [1, 1, 2, 1, 1]}, "weights the loss"),
        (TOKENS | {"loss_mask": [0, 1, 2, 1, 1]}, "only 0 and 1"),
        (TOKENS | {"position_ids": [3, 4, 5, 6, 7]}, "position_ids[0] is 3"),
        (TOKENS | {"seq_lengths": [2, 2]}, "does not divide"),
        (TOKENS | {"seq_lengths": [2, 3], "cu_seqlens": [0, 1, 5]}, "disagree"),
        (PAIR | {"margin": 0.5}, "margin is 0.5"),
        (PAIR | {"chosen_labels": [-100, 3]}, "leaves out tokens"),
        (PAIR | {"rejected_attention_mask": [1, 0]}, "leaves out tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_key_that_cannot_be_followed_is_refused(refusal, record, named):
    assert named in refusal([record])


def test_packed_documents_are_unpacked(encode):
    labelled = TOKENS | {"labels": [5, 6, -100, 8, 9]}
    keys = [
        {"position_ids": [0, 1, 0, 1, 2], "attention_mask": [1] * 5},
        {"seq_lengths": [2, 3]},
        {"cu_seqlens": [0, 2, 5]},
        {"attention_mask": [1, 1, 2, 2, 2]},
    ]
    assert encode([labelled | key for key in keys]) == [
        {"input_ids": [5, 6], "labels": [5, 6]},
        {"input_ids": [7, 8, 9], "labels": [-100, 8, 9]},
    ] * len(keys)
    assert encode([TOKENS | {"position_ids": [0, 1, 2, 3, 4]}]) == [TOKENS]


def test_labels_and_all_masks_apply_together(encode):
    masks = {"loss_mask": [0, 1, 1, 1, 1], "completion_mask": [1, 0, 1, 1, 1]}
    (record,) = encode([TOKENS | masks | {"labels": [5, 6, 7, 8, -100]}])
    assert record["labels"] == [-100, -100, 7, 8, -100]


def test_segments(render):
    pieces = [("<s>Q?", False), ("A</s>", True)]
    record = {"segments": [{"text": t, "label": label} for t, label in pieces]}
    assert render(PLAIN, [record])[0] == ["<s>Q?⟦A</s>⟧"]


def test_other_keys_are_harmless_and_listed(render):
    extras = {"id": 1, "weight": "70 kg", "loss": 2.3, "label": 0, "advantages": "Few"}
    sequences, said = render(PLAIN, [{"text": "a"} | extras])
    assert sequences == ["⟦<s>a</s>⟧"]
    assert 'columns not used: "id", "weight", "loss", "label", "advantages"' in said
    assert "not used" not in render(PLAIN, [GOOD])[1]


def test_keys_of_messages_that_nothing_reads_are_listed(render):
    records = chat(user("Q"), assistant("A", plan="P", mood="M"))
    _, said = render(template("{{ m.plan }}{{ m.content }}"), records)
    assert 'columns not used: "messages[].mood"\n' in said


@pytest.mark.parametrize(
    "columns",
    [
        {"history": GOOD["messages"], "prompt": "Q"},
        {"history": GOOD["messages"], "prompt": "", "query": "Q"},
    ],
)
def test_a_prompt_is_found_in_the_columns_that_hold_it(encode, columns):
    answers = {"chosen": "Y", "rejected": "N"}
    twin = {"prompt": [*GOOD["messages"], user("Q")]}
    assert encode([columns | answers]) == encode([twin | answers])


@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"input": "", "problem": "Q", "chosen": "A b", "rejected": "A c"}, "=prompt"),
        ({"problem": "Q", "chosen": "It is", "rejected": "It was"}, "NAME=prompt"),
        (
            {
                "prompt": [user("Earlier")],
                "chosen": GOOD["messages"],
                "rejected": BAD["messages"],
            },
            '"prompt" is not part of the prompt',
        ),
        (PAIR | {"context": "Read this."}, '"context" is not part of the prompt'),
    ],
)
def test_a_doubtful_prompt_is_named(work, model, record, named):
    _, said = spdata(work.data([record]), "--tokenizer", model, "--show=1")
    assert named in said


@pytest.mark.parametrize("asked", ["Human: Why so?\nAssistant:", "Why so?"])
def test_a_question_that_the_answers_hold_is_not_added_again(encode, asked):
    answers = {"chosen": f"{asked} Yes", "rejected": f"{asked} No"}
    twin = {"prompt": asked, "chosen": " Yes", "rejected": " No"}
    assert encode([answers | {"input": "Why so?"}]) == encode([twin])


def test_a_prompt_that_is_only_the_systems_message(encode):
    system = {"role": "system", "content": "S"}
    record = {
        "prompt": [system],
        "chosen": GOOD["messages"],
        "rejected": BAD["messages"],
    }
    twin = {"prompt": [system, user("Q")], "chosen": "Y", "rejected": "N"}
    assert encode([record]) == encode([twin])


def test_a_prompt_that_holds_an_answer_is_refused(refusal):
    record = BAD | {"chosen": "Y", "rejected": "Z"}
    assert "would hold an answer" in refusal([record], "--task", "dpo")


def test_only_dpo_needs_a_prompt(work, encode, refusal):
    folder = make_tokenizer(work.path("no-bos"))
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"post_processor": None}))
    pair = [{"prompt": "", "chosen": "Yes", "rejected": "No"}]
    assert encode(pair, "--tokenizer", folder)[0]["prompt_ids"] == []
    assert "has no prompt" in refusal(pair, "--tokenizer", folder, "--task=dpo")


def test_a_store_cannot_serve_a_loss_that_needs_more(work, model, store, refusal):
    assert "spdata makes no records for rl" in refusal([TOKENS], "--task", "rl")
    plan, tokens = work.compile(model, task="rl"), store([TOKENS])
    message = refused("sprun", "eval", plan, data=tokens)
    assert f"{tokens}: a token store has no advantages" in message


def test_a_store_can_be_scored(work, model, store):
    masked = TOKENS | {"causal": False, "startend_row_indices": [[4, 0]] * 5}
    plan, records = work.compile(model), [TOKENS, masked]
    stored, written = work.path("stored.jsonl"), work.path("written.jsonl")
    run("sprun", "eval", plan, data=store(records), token_scores=stored, top_k=2)
    run("sprun", "eval", plan, data=work.data(records), token_scores=written, top_k=2)
    assert read_lines(stored) == read_lines(written)
    assert read_lines(stored)[1].items() > masked.items()
