"""Preferences and masks that cannot be trained on."""

import pytest

from harness.preferences import make_group, make_groups
from harness.programs import refused

PAIR = make_group([1], [2], [3])
IDS = {"input_ids": [1, 2]}
KEY = "startend_row_indices"


def refuse(work, plan, records, **options):
    data = work.data(records)
    return data, refused("sprun", "eval", plan, data=data, **options)


@pytest.mark.parametrize(
    ("task", "record", "named"),
    [
        ("reward", IDS, "has no prompt_ids. Its keys are: input_ids"),
        ("reward", {**PAIR, "rejected_ids": None}, "has no rejected_ids"),
        ("reward", {**PAIR, "chosen_ids": []}, "chosen_ids is empty"),
        ("reward", {**PAIR, "chosen_ids": [4, 67]}, "chosen_ids[1] is 67, outside"),
        ("reward", {"prompt_ids": [1], "ranked_ids": [[1]]}, "at least two answers"),
        ("reward", {"prompt_ids": [1], "ranked_ids": [1, 2]}, "ranked_ids[0] must be"),
        ("reward", make_groups([[1] * 34])[0], "no room for a token of each"),
        ("reward", {**PAIR, KEY: [1]}, "which is for the task lm"),
        ("reward", {**PAIR, "causal": False}, "which is for the task lm"),
        ("dpo", {**PAIR, "prompt_ids": []}, "prompt_ids is empty"),
        ("lm", PAIR, "compile with --task reward or --task dpo"),
        ("lm", {**IDS, "causal": "no"}, "causal must be true or false"),
        ("lm", {**IDS, KEY: [[2], [3]]}, f"{KEY}[1] has 3, and a bound must be from"),
        ("lm", {**IDS, KEY: [[-1], [2]]}, f"{KEY}[0] has -1"),
        ("lm", {**IDS, KEY: [[2], [1.5]]}, f"{KEY}[1] must be an integer"),
        ("lm", {**IDS, KEY: [[2], [1, 2]]}, f"{KEY}[1] must have 1 bound"),
        ("lm", {**IDS, KEY: [[2]]}, f"has 2 input_ids, and {KEY} for 1 token"),
        ("lm", {**IDS, KEY: [[], []]}, "has 0 bounds for each token"),
        ("lm", {**IDS, KEY: [[0, 1, 2]] * 2}, "has 3 bounds for each token"),
        ("lm", {**IDS, KEY: [[0, 0, 2, 2]] * 2}, "A causal mask has 1 or 2"),
        ("lm", {**IDS, KEY: [[2]] * 2, "causal": False}, "false has 2 or 4"),
    ],
)
def test_a_record_is_refused_with_its_line(work, llama, task, record, named):
    good = IDS if task == "lm" else PAIR
    data, message = refuse(work, work.compile(llama, task=task), [good, record])
    assert f"{data}:2: " in message
    assert named in message


def test_a_long_group_when_those_are_refused(work, llama):
    plan, groups = work.compile(llama, task="dpo"), make_groups([(20, 7, 6)])
    _, message = refuse(work, plan, groups, long_records="refuse")
    assert "has 33 tokens, and a row has 32" in message


def test_raw_preferences_get_the_command_for_their_task(work, llama):
    raw = {"prompt": "a", "chosen": "b", "rejected": "c"}
    _, message = refuse(work, work.compile(llama, task="dpo"), [raw])
    assert " --task dpo -o " in message
