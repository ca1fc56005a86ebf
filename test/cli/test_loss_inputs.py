"""The keys and settings that a plan's loss reads: used, or refused by name."""

import pytest

from harness.programs import refused, run, write_lines

IDS = {"input_ids": [1, 2, 3]}
GOOD = {
    "lm": IDS,
    "rl": {**IDS, "advantages": 1},
    "distill": {**IDS, "teacher_ids": [[1]] * 3, "teacher_logprobs": [[-1]] * 3},
}
TEACHER = "a list of token ids from 0 to 66"


@pytest.fixture(scope="module")
def plans(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    for task in GOOD:
        options = {"seq_len": 8, "dtype": "f32", "task": task, "max_top_k": 2}
        run("spcc", llama, "-o", folder / task, **options)
    return folder


@pytest.mark.parametrize(
    ("task", "change", "named"),
    [
        ("lm", {"weights": [1, 2]}, "has 3 input_ids and 2 weights"),
        ("lm", {"weights": [1, 2, "3"]}, 'weights[2] must be a finite number, not "3"'),
        ("lm", {"weights": 1e39}, "weights must be a finite number, or a list with"),
        ("lm", {"weights": [1, [2, 2], 2]}, "weights[1] has 2 numbers"),
        ("lm", {"weight": 2}, "lm, mlm and classify read `weights`"),
        ("rl", {"advantages": None}, "has no advantages, which the plan's loss needs"),
        ("rl", {"advantages": [0, None, 1]}, "advantages[1] must be a finite number"),
        ("rl", {"advantages": True}, "for each token, not true"),
        ("rl", {"logprobs": [-1, -1]}, "entry i is about predicting token i"),
        ("rl", {"old_log_probs": [0, 0, 0]}, "is not read. Call it logprobs"),
        ("rl", {"ref_log_prob": [0, 0, 0]}, "Call it reference_logprobs"),
        ("rl", {"weights": [1, 2, 3]}, "the plan does not read that key"),
        ("rl", {"teacher_ids": [[1]] * 3}, "is for another loss"),
        ("distill", {"advantages": 1}, "is for another loss"),
        ("distill", {"teacher_logprobs": None}, "has no teacher_logprobs"),
        (
            "distill",
            {"teacher_ids": 1},
            f"must be a list with {TEACHER} for each token",
        ),
        ("distill", {"teacher_ids": [[], [], [1]]}, f"[1] must be {TEACHER}, not []"),
        ("distill", {"teacher_ids": [[], [1], [67]]}, f"[2] must be {TEACHER}"),
        ("distill", {"teacher_ids": [[], [1], [-1]]}, f"[2] must be {TEACHER}"),
        ("distill", {"teacher_ids": [[], [1.5], [1]]}, f"[1] must be {TEACHER}"),
        (
            "distill",
            {"teacher_ids": [[], [1], [1, 2]]},
            "teacher_ids[2] has 2 numbers,",
        ),
        ("distill", {"teacher_ids": [[], [1, 2, 3], [1]]}, "a larger --max-top-k"),
    ],
)
def test_a_record_is_refused_with_its_line(work, plans, task, change, named):
    data = work.data([GOOD[task], GOOD[task] | change])
    message = refused("sprun", "eval", plans / task, data=data)
    assert f"{data}:2: " in message
    assert named in message


@pytest.mark.parametrize(
    ("task", "options", "named"),
    [
        (
            "rl",
            {"kl": 0.1},
            "has no reference_logprobs, which the loss needs unless kl",
        ),
        ("rl", {"temperature": 0}, "--temperature must be at least 0.001"),
        ("rl", {"loss_settings": '{"k": 1}'}, "has: clip_high, clip_low, kl, temp"),
        ("rl", {"loss_settings": '{"kl": "1"}'}, 'kl must be a number, not "1"'),
        ("rl", {"loss_settings": '{"kl": 0}', "kl": 0}, "kl is also given as --kl"),
        ("rl", {"beta": 0.04}, "--beta is no setting of this plan"),
        ("rl", {"clip_high": 1e39}, "too large for f32"),
        ("lm", {"temperature": 0.7}, "is no setting of this plan, whose task is lm"),
    ],
)
def test_a_setting_is_refused(work, plans, task, options, named):
    data = work.data([GOOD[task]])
    assert named in refused("sprun", "eval", plans / task, data=data, **options)


def test_weights_that_weight_nothing_pass_in_any_form(work, plans):
    records = [IDS | {"weights": x} for x in ([1], True, "heavy", [], {"kg": 3}, "1")]
    _, scores = work.evaluate(plans / "lm", [IDS, *records])
    assert [x["loss"] for x in scores] == pytest.approx([scores[0]["loss"]] * 7)


def test_a_resumed_run_must_have_the_same_values_and_settings(work, plans):
    plan, out = plans / "rl", work.path("out")
    data = work.data([GOOD["rl"]] * 4)
    run("sprun", "train", plan, data=data, out=out, stop_after=1)
    resuming = {"data": data, "out": out, "resume": True}
    assert "--clip-low" in refused("sprun", "train", plan, clip_low=0.1, **resuming)
    write_lines(data, [IDS | {"advantages": 2}] * 4)
    assert "the data" in refused("sprun", "train", plan, **resuming)


def test_top_k_has_a_limit(work, llama):
    options = {"seq_len": 8, "max_top_k": 257, "plan": work.path("job.plan")}
    for task in ("lm", "distill"):
        assert "must be at most 256" in refused("spcc", llama, task=task, **options)
