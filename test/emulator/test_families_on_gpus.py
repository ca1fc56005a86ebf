"""Every family and task, dropout and LoRA, on emulated GPUs."""

import pytest

from harness import adapters, families
from harness.dropout import use_sprun_masks

TARGETS = ["sm_80", "sm_90"]
ALTERNATING = [(*case, TARGETS[i % 2]) for i, case in enumerate(families.CASES)]


@pytest.mark.parametrize(("family", "task", "target"), ALTERNATING)
def test_loss_and_every_gradient(work, family, task, target):
    folder = families.make_model(work.path("model"), family, task)
    mesh = "sp=2,tp=2" if family in ("bert", "gpt2") else "dp=1"
    families.check(
        work, folder, task, dtype="bf16", gpu={"arch": target}, target=target, mesh=mesh
    )


@pytest.mark.parametrize("target", TARGETS)
def test_dropout(work, monkeypatch, target):
    rates = dict.fromkeys(["attn_pdrop", "resid_pdrop", "embd_pdrop"], 0.2)
    folder = families.make_model(work.path("model"), "gpt2", n_positions=160, **rates)
    records = families.make_data("lm", [150])
    plan = work.compile(folder, seq_len=152, dtype="bf16", target=target, mesh="sp=2")
    training = work.train(plan, records, gpu={"arch": target})
    model = families.load(folder, attn_implementation="eager").train()
    use_sprun_masks(monkeypatch, seed=0)
    families.assert_step_matches(training, model, "lm", records, "bf16")


@pytest.mark.parametrize(("family", "task"), [("gpt2", "lm"), ("qwen2", "dpo")])
def test_lora(work, family, task):
    base = families.make_model(work.path("model"), family, task)
    adapters.check(
        work, base, task, "bf16", gpu={}, target="sm_90", mesh="tp=2", lora_rank=4
    )
