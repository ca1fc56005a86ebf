"""sprun eval --token-scores, and the tasks that read what it writes."""

import json
from functools import partial

import pytest
import torch

from harness import decoders, families, losses, reference
from harness.models import make_llama, make_records
from harness.programs import read_lines, refused, run

RECORDS = [*families.make_data("lm"), {"input_ids": [5]}]


def score(work, plan, records, **options):
    path = work.path("scored.jsonl")
    run("sprun", "eval", plan, data=work.data(records), token_scores=path, **options)
    return read_lines(path)


def assert_scores_match(scored, model, records, top_k=0, temperature=1):
    assert len(scored) == len(records)
    for line, record in zip(scored, records, strict=True):
        tokens = losses.labelled_tokens(record)
        assert line["input_ids"] == record["input_ids"]
        assert losses.labelled_tokens(line) == tokens
        expected = losses.aligned_logprobs(model, record, temperature)
        assert line["logprobs"] == pytest.approx(expected, rel=1e-4)
        if not top_k:
            assert "teacher_ids" not in line
            continue
        with torch.no_grad():
            best = losses.log_softmax(model, record, temperature).topk(top_k)
        ids, values = line["teacher_ids"], line["teacher_logprobs"]
        assert [index for index, own in enumerate(ids) if own] == tokens
        assert [ids[index] for index in tokens] == best.indices.tolist()
        for index, row in zip(tokens, best.values.tolist(), strict=True):
            assert values[index] == pytest.approx(row, rel=1e-4)


@pytest.mark.parametrize(("mesh", "top_k"), [("dp=1", 0), ("dp=2,sp=2,tp=2", 40)])
def test_each_label_and_the_likeliest(work, llama, mesh, top_k):
    plan = work.compile(llama, seq_len=64, mesh=mesh, loss_tile=12)
    scored = score(work, plan, RECORDS, **({"top_k": top_k} if top_k else {}))
    assert_scores_match(scored, reference.load(llama), RECORDS, top_k)


def test_an_rl_plan_scores_at_its_temperature_without_advantages(work):
    folder = decoders.make_model(work.path("model"), "gemma2")
    plan = work.compile(folder, seq_len=64, task="rl", mesh="tp=2")
    scored = score(work, plan, RECORDS, top_k=3, temperature=0.6)
    assert_scores_match(scored, families.load(folder), RECORDS, 3, 0.6)


def test_distill_reads_a_teachers_scores(work, llama):
    teacher = make_llama(work.path("teacher"), seed=1)
    scored = score(work, work.compile(teacher, seq_len=64), RECORDS, top_k=5)
    plan = work.compile(llama, seq_len=64, task="distill")
    training = work.train(plan, scored, global_batch=4, lr=0)
    model = reference.load(llama)
    losses.assert_step_matches(training, model, scored, losses.distill_loss)


def test_rl_reads_the_samplers_and_the_references_scores(work, llama):
    base = make_llama(work.path("base"), seed=1)
    records = [{**r, "advantages": n - 2, "id": f"é{n}"} for n, r in enumerate(RECORDS)]
    plan = work.compile(llama, seq_len=64)
    sampled = score(work, plan, records)
    scored = score(work, plan, sampled, weights=base, logprobs_key="reference_logprobs")
    for line, record, first in zip(scored, records, sampled, strict=True):
        assert (line["id"], line["logprobs"]) == (record["id"], first["logprobs"])
    plan = work.compile(llama, seq_len=64, task="rl")
    training = work.train(plan, scored, global_batch=4, lr=0, kl=0.5)
    loss = partial(losses.rl_loss, kl=0.5)
    losses.assert_step_matches(training, reference.load(llama), scored, loss)
    assert training.metrics[0]["clip_fraction"] == 0
    assert training.metrics[0]["kl"] > 0.1


def test_a_token_that_was_cut_off_loses_its_label(work, llama):
    (record,) = make_records([40])
    labelled = {**record, "labels": record["input_ids"]}
    split, cut = score(work, work.compile(llama), [record, labelled])
    assert losses.labelled_tokens(cut) == [*range(1, 32)]
    assert losses.labelled_tokens(split) == [*range(1, 32), *range(33, 40)]
    tail = {"input_ids": record["input_ids"][32:]}
    expected = losses.aligned_logprobs(reference.load(llama), tail)
    assert split["logprobs"][32:] == pytest.approx(expected, rel=1e-4)


def test_a_stream_of_many_windows_keeps_its_order(work, llama):
    records = [{**r, "n": n} for n, r in enumerate(make_records([8, 3, 5] * 150))]
    plan = work.compile(llama, seq_len=8, micro_batch=48)
    streamed = score(work, plan, records, streaming=True, window=10)
    assert [line["n"] for line in streamed] == [*range(len(records))]
    assert_scores_match(streamed[::37], reference.load(llama), records[::37])


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (
            "lm",
            {"top_k": 9},
            "the plan has room for 8. Compile with a larger --max-top",
        ),
        ("lm", {"top_k": 68}, "--top-k is 68, and the model has 67 tokens"),
        ("dpo", {}, "this plan of the task dpo gives no token scores"),
    ],
)
def test_what_the_plan_cannot_give_is_refused(work, llama, task, options, message):
    plan, path = work.compile(llama, task=task, max_top_k=8), work.path("scored.jsonl")
    data = work.data(RECORDS)
    assert message in refused(
        "sprun", "eval", plan, data=data, token_scores=path, **options
    )
    assert not path.exists()


def test_nothing_is_overwritten_or_ignored(work, llama):
    plan, data = work.compile(llama), work.data(RECORDS)
    evaluate = partial(refused, "sprun", "eval", plan, data=data)
    assert "--top-k needs --token-scores" in evaluate(top_k=2)
    assert "is an input, and would be overwritten" in evaluate(token_scores=data)
    path = work.path("both.jsonl")
    assert "name the same file" in evaluate(token_scores=path, scores=path)
    path.write_text("old")
    data.write_text(json.dumps(RECORDS[0]) + "\n{\n")
    assert f"{data}:2:" in evaluate(token_scores=path)
    assert path.read_text() == "old"
