"""A step with NaN or infinity changes nothing, and the run goes on."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness import reference
from harness.models import make_llama, make_records
from harness.programs import read_lines
from harness.resuming import Run

EMBEDDING = "model.embed_tokens.weight"
POISON = 66
# Their lengths tell from a step's metrics which record it had.
GOOD = make_records([32, 31, 30], vocabulary=POISON)
BAD = {"input_ids": [*range(20), POISON, 1]}
OPTIONS = {"schedule": "constant", "weight_decay": 0.1, "epochs": 2}


@pytest.fixture
def poisoned(work):
    model = make_llama(work.path("model"), head_dim=8)
    weights = load_file(model / "model.safetensors")
    weights[EMBEDDING][POISON] = float("nan")
    save_file(weights, model / "model.safetensors")
    return model


@pytest.mark.parametrize("options", [{}, {"mesh": "sp=2,tp=2", "zero": 3}])
def test_the_other_steps_are_pytorchs(work, poisoned, options):
    job = Run(work, work.compile(poisoned, **options), [*GOOD, BAD], **OPTIONS)
    assert job.train().stderr.count("its update is skipped") == 2

    model = reference.load(poisoned)
    optimizer = reference.make_adamw(model, 0.01, 0.1)
    by_length = {len(record["input_ids"]): record for record in GOOD}
    for line in read_lines(job.out / "metrics.jsonl"):
        if line["tokens"] not in by_length:
            assert (line["skipped"], line["loss"]) == (True, None)
            continue
        assert "skipped" not in line
        loss = reference.backward(model, [by_length[line["tokens"]]])
        assert line["loss"] == pytest.approx(loss, rel=1e-4)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    tuned = load_file(job.out / "model.safetensors")
    assert tuned[EMBEDDING].isnan().sum() == model.config.hidden_size
    reference.assert_tensors_close(
        {name: weight.nan_to_num() for name, weight in tuned.items()},
        {name: weight.nan_to_num() for name, weight in model.state_dict().items()},
        1e-4,
    )


def test_a_resume_remembers_them(work, poisoned):
    job = Run(work, work.compile(poisoned, dtype="bf16"), [*GOOD, BAD], **OPTIONS)
    job.train()
    expected = job.result
    job.anew().train(stop_after=4)
    job.train(resume=True)
    assert job.result == expected


def test_gathered_weights_outlast_a_skip(work, poisoned):
    def train(**options):
        plan = work.compile(poisoned, mesh="sp=2", dtype="bf16", **options)
        job = Run(work, plan, [*GOOD, BAD], **OPTIONS, clip=0)
        job.train()
        return job.losses

    assert train(zero=1, overlap=1) == train()


def test_one_ranks_bad_row_skips_the_update_on_all(work, poisoned):
    plan = work.compile(poisoned, mesh="dp=2", zero=1, dtype="bf16")
    job = Run(work, plan, [GOOD[0], BAD], **OPTIONS)
    assert "every update was skipped" in job.train(save_every=1, status=1).stderr
    for part in job.checkpoints[-1].glob("rank-*"):
        moments = [x for name, x in load_file(part).items() if "moment" in name]
        assert not torch.cat(moments).any()


@pytest.mark.parametrize(("options", "steps"), [({}, 3), ({"max_skipped": 5}, 5)])
def test_several_in_a_row_end_the_run(work, poisoned, options, steps):
    job = Run(work, work.compile(poisoned, mesh="sp=2"), 8 * [BAD])
    message = job.train(status=1, **options).stderr
    assert message.count(f"{steps} updates in a row") == 1
    assert job.count_steps() == steps
    assert not list(job.out.glob("*.safetensors"))
    job.anew().train(stop_after=2, **options)
    job.train(resume=True, save_every=100, status=1, **options)
    assert job.checkpoints[-1].name == f"step-{steps:08}"
