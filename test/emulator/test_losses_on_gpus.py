"""rl, distill, weighted lm and token scores in bf16, on emulated GPUs."""

from functools import partial

import pytest

from harness import families, losses
from harness.programs import read_lines, run

SETTINGS = {"rl": {"clip_low": 0.3, "clip_high": 0.4, "kl": 0.25, "temperature": 1.3}}
PLAIN = families.make_data("lm")


@pytest.mark.parametrize(
    ("task", "target", "mesh"),
    [("rl", "sm_90", "tp=2"), ("distill", "sm_80", "tp=2"), ("lm", "sm_80", "dp=1")],
)
def test_loss_and_every_gradient(work, task, target, mesh):
    folder = families.make_model(work.path("model"), "llama")
    model, settings = families.load(folder), SETTINGS.get(task, {})
    temperature = settings.get("temperature", 1)
    records = losses.add_values(task, model, PLAIN, temperature=temperature)
    plan = work.compile(folder, 64, "bf16", task=task, target=target, mesh=mesh)
    training = work.train(
        plan, records, global_batch=4, lr=0, gpu={"arch": target}, **settings
    )
    loss = partial(losses.LOSSES[task], **settings)
    losses.assert_step_matches(training, model, records, loss, "bf16")


def test_token_scores(work):
    folder = families.make_model(work.path("model"), "llama")
    plan = work.compile(folder, 64, "bf16", target="sm_80")
    path, records = work.path("scored.jsonl"), PLAIN[1:4]
    options = {"data": work.data(records), "token_scores": path, "top_k": 3}
    run("sprun", "eval", plan, gpu={"arch": "sm_80"}, **options)
    model = families.load(folder)
    for line, record in zip(read_lines(path), records, strict=True):
        expected = losses.aligned_logprobs(model, record)
        assert line["logprobs"] == pytest.approx(expected, rel=5e-2)
        rows = losses.log_softmax(model, record).detach()
        for row, index in zip(rows, losses.labelled_tokens(record), strict=True):
            found = pytest.approx(line["teacher_logprobs"][index], rel=5e-2)
            assert row.topk(3).values.tolist() == found
            assert row[line["teacher_ids"][index]].tolist() == found
