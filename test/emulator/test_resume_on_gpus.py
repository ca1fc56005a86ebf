"""Checkpoints of emulated GPUs."""

import pytest

from harness.families import make_data, make_model
from harness.resuming import LENGTHS, Run


def test_a_run_moves_between_gpus_and_cpus(work):
    model = make_model(work.path("model"), "llama")
    options = {"seq_len": 48, "dtype": "bf16"}
    plan = work.compile(model, target="sm_90", mesh="sp=2", zero=3, **options)
    job = Run(work, plan, make_data("lm", LENGTHS), steps=4, lr=1e-3)
    job.train(gpu={})
    expected, losses = job.result, job.losses

    job.anew().train(gpu={}, stop_after=2)
    job.train(gpu={}, resume=True)
    assert job.result == expected

    job.anew().train(gpu={}, stop_after=1)
    job.train(work.compile(model, **options), resume=True, stop_after=2)
    job.train(gpu={}, resume=True)
    assert job.losses == pytest.approx(losses, rel=1e-3)
