"""With shared prefixes, the result is that of each record alone."""

from functools import partial

import pytest

from harness import decoders, experts, families, losses, masks, recurrent, reference
from harness.programs import read_lines, run
from harness.trees import count_distinct_prefixes, make_rollouts, make_trees

MESH = "dp=2,sp=2,tp=2"
SETTINGS = {"rl": {"clip_low": 0.3, "clip_high": 0.4, "kl": 0.25}}
# Every record fits in one step of so many rows, shared or not.
ONE_STEP = {"global_batch": 16, "lr": 0}
MAKERS = {
    "llama": families.make_model,
    "gpt2": families.make_model,
    # Its layers have a window and none in turn.
    "gemma3_text": decoders.make_model,
    # It has LongRoPE, and a window.
    "phi3": decoders.make_model,
    "qwen3_moe": experts.make_model,
    "qwen3_5_text": recurrent.make_model,
}
FAMILIES = ["llama", "gemma3_text", "qwen3_moe", "qwen3_5_text"]
TASKS = ["rl", "distill", "lm"]


def list_cases():
    """By default, each family and each task runs once on each mesh."""
    for row, family in enumerate(FAMILIES):
        for column, task in enumerate(TASKS):
            for shift, mesh in enumerate(["dp=1", MESH]):
                is_default = (row + shift) % len(TASKS) == column
                marks = [] if is_default else [pytest.mark.long]
                yield pytest.param(family, task, mesh, 3 * row + column, marks=marks)
    yield "phi3", "rl", "dp=1", 20
    yield "gpt2", "lm", "sp=2", 21


def prepare(work, family, task, seed, **overrides):
    folder = MAKERS[family](work.path("model"), family, **overrides)
    model = families.load(folder)
    return folder, model, losses.add_values(task, model, make_trees(seed), seed=seed)


def count_saved(training):
    (step,) = training.metrics
    return step["tokens"] - step["computed_tokens"]


@pytest.mark.parametrize(("family", "task", "mesh", "seed"), list(list_cases()))
def test_loss_and_every_gradient(work, family, task, mesh, seed):
    folder, model, records = prepare(work, family, task, seed)
    plan, settings = (
        work.compile(folder, 64, task=task, mesh=mesh),
        SETTINGS.get(task, {}),
    )
    training = work.train(plan, records, share_prefixes=True, **ONE_STEP, **settings)
    saved = count_saved(training)
    assert saved == 0 if family in recurrent.CONFIGS else saved > 50
    loss = partial(losses.LOSSES[task], **settings)
    losses.assert_step_matches(training, model, records, loss)


@pytest.mark.parametrize("task", TASKS)
def test_sharing_on_and_off_agree_and_only_rl_shares_by_default(work, task):
    folder, _, records = prepare(work, "llama", task, seed=30)
    plan = work.compile(folder, 64, task=task, micro_batch=2)
    default = work.train(plan, records, **ONE_STEP)
    other = work.train(
        plan, records, **ONE_STEP, **{f"share-prefixes={task != 'rl'}": True}
    )
    on, off = (default, other) if task == "rl" else (other, default)
    assert count_saved(on) > 50 and count_saved(off) == 0
    assert on.metrics[0]["flops"] < off.metrics[0]["flops"]
    for key in off.metrics[0].keys() - {"computed_tokens", "flops", "seconds"}:
        assert on.metrics[0][key] == pytest.approx(off.metrics[0][key], rel=1e-5), key
    reference.assert_tensors_close(on.gradients, off.gradients, 1e-5)


def test_labelled_prefixes_are_shared_whatever_their_weights(work, llama):
    model = reference.load(llama)
    plain = [{"input_ids": r["input_ids"]} for r in make_rollouts(20, [5, 9, 3, 7])]
    records = losses.add_values("lm", model, plain)
    training = work.train(work.compile(llama, 64), records, share_prefixes=True, lr=0)
    assert training.metrics[0]["computed_tokens"] == count_distinct_prefixes(records)
    losses.assert_step_matches(training, model, records, losses.weighted_loss)


def test_a_record_with_its_own_mask_shares_nothing(work, llama):
    masked = masks.make_families(20)[:4]
    twins = [{"input_ids": record["input_ids"]} for record in masked]
    records = [*masked, *masked, *twins, *make_rollouts(10, [3, 4])]
    training = work.train(
        work.compile(llama, 64), records, share_prefixes=True, **ONE_STEP
    )
    assert count_saved(training) == 10
    reference.assert_first_step_matches(training, llama, records)


@pytest.mark.parametrize(
    ("family", "options", "reason"),
    [
        ("llama", {"lora_rank": 2, "lora_dropout": 0.1}, "its own dropout mask"),
        ("qwen3_5_text", {}, "a recurrent layer"),
        ("qwen3_moe", {"router_loss": 0.1}, "--router-loss counts"),
    ],
)
def test_a_plan_that_cannot_share_says_so(work, family, options, reason):
    plan = work.compile(MAKERS[family](work.path("model"), family), 64, **options)
    data, out = work.data(make_rollouts(10, [3, 4])), work.path("out")
    said = run("sprun", "train", plan, data=data, out=out, share_prefixes=True).stderr
    assert "--share-prefixes is ignored, since" in said and reason in said
    assert read_lines(out / "metrics.jsonl")[0]["computed_tokens"] == 27


def test_each_record_keeps_its_own_scores(work, llama):
    records, model = make_trees(seed=40), reference.load(llama)
    plan, tokens = work.compile(llama, 64, mesh="dp=2,sp=2"), work.path("scored.jsonl")
    _, scores = work.evaluate(plan, records, share_prefixes=True, token_scores=tokens)
    for record, score, line in zip(records, scores, read_lines(tokens), strict=True):
        expected = losses.aligned_logprobs(model, record)
        assert line["logprobs"] == pytest.approx(expected, rel=1e-4)
        total = score["loss"] * score["labels"]
        assert total == pytest.approx(-sum(expected), rel=1e-4)
