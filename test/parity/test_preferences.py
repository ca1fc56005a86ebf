"""Reward models and DPO give what transformers gives on each answer alone."""

import json
import math

import pytest
import torch
from transformers import AutoModelForSequenceClassification

from harness import preferences, reference
from harness.models import make_llama
from harness.preferences import Reference, make_group, make_groups
from harness.programs import read_lines, refused, run

TASKS = ["reward", "dpo"]
MESHES = ["dp=1", "sp=4", "tp=4", "dp=2,sp=2,tp=2"]
GROUPS = make_groups(
    [(9, 12, 11), (1, 3, 1), (16, 5, 7), (2, 1, 1), (8, 2, 6, 3, 4), (4, 4, 5)]
)


@pytest.fixture(scope="module")
def models(llama, tmp_path_factory):
    scorer = preferences.add_score_head(llama, tmp_path_factory.mktemp("scorer"))
    return {"reward": scorer, "dpo": llama}


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("task", TASKS)
def test_loss_and_every_gradient(work, models, task, mesh, dtype):
    plan = work.compile(models[task], task=task, mesh=mesh, dtype=dtype, loss_tile=3)
    training = work.train(plan, GROUPS, global_batch=4)
    Reference(task, models[task]).assert_first_step_matches(training, GROUPS, dtype)
    assert training.metrics[0]["tokens"] == 105
    if task == "dpo":
        assert training.metrics[0]["loss"] == pytest.approx(math.log(2), rel=1e-6)


@pytest.mark.parametrize("task", TASKS)
def test_groups_of_many_tiles_in_micro_batches(work, models, task):
    groups = make_groups([(130, 70, 64), (64, 129, 5, 66), (3, 40, 30), (90, 9, 1)])
    options = {"seq_len": 264, "mesh": "sp=2,tp=2", "micro_batch": 2}
    training = work.train(
        work.compile(models[task], task=task, **options), groups, global_batch=4
    )
    Reference(task, models[task]).assert_first_step_matches(training, groups)


@pytest.mark.parametrize("mesh", ["dp=1", "dp=2,sp=2,tp=2"])
@pytest.mark.parametrize("task", TASKS)
def test_later_steps_and_the_scores_of_the_export(work, models, task, mesh):
    plan, beta = work.compile(models[task], task=task, mesh=mesh), 0.3
    options = {"steps": 3, "lr": 2e-4, "schedule": "constant", "clip": 0}
    training = work.train(plan, GROUPS, global_batch=4, beta=beta, **options)

    exact = Reference(task, models[task], beta)
    optimizer = reference.make_adamw(exact.model, options["lr"])
    for line in training.metrics:
        expected = exact.backward(GROUPS)
        optimizer.step()
        assert {key: line[key] for key in expected} == pytest.approx(expected, rel=1e-4)

    summary, scores = work.evaluate(plan, GROUPS, weights=training.out, beta=beta)
    with torch.no_grad():
        rewards = [exact.rewards(group) for group in GROUPS]
    _, expected = preferences.rank(rewards)
    assert {key: summary[key] for key in expected} == pytest.approx(expected, rel=1e-4)
    for score, own in zip(scores, rewards, strict=True):
        assert score["rewards"] == pytest.approx([x.item() for x in own], abs=1e-4)
        assert score["loss"] == pytest.approx(preferences.rank([own])[0].item(), 1e-3)


def test_dpo_evaluates_against_the_reference_that_is_named(work, llama):
    other = make_llama(work.path("other"), seed=5)
    plan = work.compile(llama, task="dpo")
    same, _ = work.evaluate(plan, GROUPS, weights=other)
    assert same["loss"] == pytest.approx(math.log(2), rel=1e-6)
    forth, _ = work.evaluate(plan, GROUPS, weights=other, reference_weights=llama)
    back, _ = work.evaluate(plan, GROUPS, reference_weights=other)
    assert forth["margin"] == pytest.approx(-back["margin"])
    assert forth["margin"] != 0


@pytest.mark.parametrize("start", ["weights", "init"])
def test_a_dpo_export_remembers_its_reference(work, llama, start):
    other = make_llama(work.path("other"), seed=5)
    plan, data = work.compile(llama, task="dpo"), work.data(GROUPS)
    options = {start: other if start == "weights" else "random", "seed": 3}
    out = work.train(plan, GROUPS, lr=1e-3, eval_data=data, **options).out
    (during,) = read_lines(out / "eval.jsonl")
    after, _ = work.evaluate(plan, GROUPS, weights=out)
    assert after["loss"] == during["loss"] < 0.69
    if start == "weights":
        other.rename(work.path("moved"))
        message = refused("sprun", "eval", plan, data=data, weights=out)
        assert "so give --reference-weights" in message


def test_training_needs_the_pad_token_that_the_plan_has(work, models):
    plan = work.compile(make_llama(work.path("model"), pad_token_id=5), task="reward")
    files = {"data": work.data(GROUPS), "out": work.path("out")}
    message = refused("sprun", "train", plan, weights=models["reward"], **files)
    assert "pad_token_id is null, but the plan was compiled with 5" in message


@pytest.mark.parametrize("task", TASKS)
def test_long_groups_lose_the_prompts_start_and_then_the_answers_ends(
    work, models, task
):
    (p, a, b), (q, c, d) = (
        group.values() for group in make_groups([(30, 6, 4), (9, 39, 20)])
    )
    long = [make_group(p, a, b), make_group(q, c, d)]
    kept = [
        make_group(p[-22:], a, b),
        make_group(q[-1:], c[:19] + c[-1:], d[:10] + d[-1:]),
    ]
    training = work.train(work.compile(models[task], task=task), long, global_batch=2)
    Reference(task, models[task]).assert_first_step_matches(training, kept)
    assert "2 long records truncated, which drops 44 tokens" in training.stdout


def test_a_reward_model_needs_no_prompt(work, models):
    groups = make_groups([(0, 9, 12), (0, 1, 3, 2)])
    training = work.train(work.compile(models["reward"], task="reward"), groups)
    Reference("reward", models["reward"]).assert_first_step_matches(training, groups)


@pytest.mark.parametrize(
    ("pad", "exported"), [(5, 5), (6, None), (2, None), (11, None)]
)
def test_a_new_head_and_a_pad_token_that_ends_no_answer(work, pad, exported):
    config = {"pad_token_id": pad, "eos_token_id": 2, "attention_dropout": 0.1}
    source = make_llama(work.path("model"), tie_word_embeddings=True, **config)
    groups = [make_group([3, 5, 4], [5, 7, 6], [9, 8])]
    plan = work.compile(source, task="reward", mesh="tp=2")
    out = work.path("out")
    held_out = work.data([make_group([3], [11], [9])])
    files = {"data": work.data(groups), "eval_data": held_out, "out": out}
    said = run("sprun", "train", plan, lr=1e-2, **files).stderr
    assert "has no score.weight, so that head starts from random weights" in said
    assert ("the export has no pad token" in said) == (exported is None)

    model, loading = AutoModelForSequenceClassification.from_pretrained(
        out, output_loading_info=True
    )
    assert not any(loading.values())
    config = json.loads((out / "config.json").read_text())
    assert config["architectures"] == ["LlamaForSequenceClassification"]
    assert config["pad_token_id"] == exported
    _, (score,) = work.evaluate(plan, groups, weights=out)
    expected = [x.item() for x in preferences.score_answers(model, groups[0])]
    assert score["rewards"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_an_emitted_graph_keeps_its_task(work, models, task):
    graph = work.path("graph.mlir")
    run("spcc", models[task], "-o", graph, task=task, emit="graph")
    plan = work.compile(graph, mesh="sp=2")
    direct = work.compile(models[task], task=task)
    said = run("sprun", "selftest", plan, reference=direct).stdout
    assert said.startswith("passed")
    refusal = run("spcc", graph, "-o", plan, seq_len=8, task="lm", status=2).stderr
    assert f"is the graph of the task {task}" in refusal


def test_only_an_overwritten_run_loses_its_generation_config(work, llama):
    plan, out = work.compile(llama, task="reward"), work.path("out")
    out.mkdir()
    (out / "generation_config.json").write_text("{}")
    for overwrites in (False, True):
        words = ["--overwrite"] * overwrites
        run("sprun", "train", plan, *words, data=work.data(GROUPS), out=out)
        assert (out / "generation_config.json").exists() != overwrites
