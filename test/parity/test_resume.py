"""A run that is stopped and resumed is the run that was not."""

import pytest

from harness.families import make_data, make_model
from harness.resuming import LENGTHS, Run

DROPOUT = {"attn_pdrop": 0.1, "resid_pdrop": 0.1}


@pytest.mark.parametrize(
    ("family", "task", "config", "options"),
    [
        ("gpt2", "lm", DROPOUT, {"dtype": "bf16"}),
        ("qwen2", "lm", {}, {"mesh": "sp=2,tp=2", "zero": 3, "dtype": "bf16"}),
        ("llama", "dpo", {}, {}),
        ("llama", "dpo", {}, {"lora_rank": 2, "dtype": "bf16"}),
        ("qwen3", "reward", {}, {}),
        ("bert", "mlm", {}, {}),
    ],
)
def test_stopping_at_every_step_changes_no_bit(work, family, task, config, options):
    model = make_model(work.path("model"), family, task, **config)
    plan = work.compile(model, seq_len=48, task=task, **options)
    job = Run(
        work, plan, 2 * make_data(task, LENGTHS[:6]), epochs=2, global_batch=2, window=4
    )
    job.options |= {"eval_data": job.data, "eval_every": 2, "warmup": 1}
    job.train()
    expected, steps = job.result, job.count_steps()
    assert steps >= 4

    job.anew()
    for step in range(1, steps + 1):
        job.train(resume=True, stop_after=step)
        assert job.count_steps() == step
        assert job.checkpoints[-1].name == f"step-{step:08}"
    assert job.result == expected


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_each_step_on_another_mesh(work, family):
    model = make_model(work.path("model"), family)
    plans = [
        work.compile(model, seq_len=48, **options)
        for options in [
            {"mesh": "dp=2,tp=2", "zero": 3},
            {},
            {"mesh": "tp=4"},
            {"mesh": "sp=3", "zero": 1, "recompute": "layer"},
            {"mesh": "sp=2,tp=2", "zero": 2},
            {"mesh": "dp=3"},
        ]
    ]
    job = Run(work, plans[0], make_data("lm", LENGTHS), steps=len(plans) + 1)
    job.train()
    expected = job.losses
    job.anew()
    # With no --global-batch, the run keeps its first one.
    for step, plan in enumerate(plans, 1):
        job.train(plan, resume=True, stop_after=step)
    job.train(resume=True)
    assert job.losses == pytest.approx(expected, rel=1e-4)


def test_a_stream_goes_on_where_it_stopped(work, llama):
    job = Run(work, work.compile(llama), make_data("lm", LENGTHS), window=3)
    piped = {"data": "-", "stdin": job.data.read_text()}
    job.options["streaming"] = True
    job.train(**piped)
    expected = job.result
    job.anew().train(stop_after=3, **piped)
    job.train(resume=True, **piped)
    assert job.result == expected
