"""QLoRA, LoRA's dropout and an optimizer on the host, on emulated GPUs."""

import pytest

from harness import adapters, families, nf4
from harness.dropout import count_llama_adapters, use_sprun_masks

RECORDS = families.make_data("lm")


@pytest.mark.parametrize(
    ("target", "sizes"), [("sm_80", {"intermediate_size": 68}), ("sm_90", {})]
)
def test_qlora_with_trained_embeddings(work, target, sizes):
    base = families.make_model(work.path("model"), "qwen2", **sizes)
    options = {"lora_rank": 8, "quantize_base": "nf4", "train_modules": "lm_head"}
    options |= {"target": target, "mesh": "sp=2,tp=2", "zero": 3}
    adapters.check(work, base, "lm", "bf16", {"arch": target}, nf4.quantise, **options)


def test_lora_dropout(work, monkeypatch):
    base, records = families.make_model(work.path("model"), "llama"), RECORDS[:1]
    options = {"lora_rank": 8, "lora_dropout": 0.3, "mesh": "tp=2", "target": "sm_90"}
    plan = work.compile(base, seq_len=40, dtype="bf16", **options)
    adapter = adapters.randomise(work.train(plan, records, lr=0, gpu={}).out)
    training = work.train(plan, records, weights=adapter, gpu={})
    model = adapters.load_adapter(adapter, base, "lm").train()
    use_sprun_masks(monkeypatch, seed=0, numbers=count_llama_adapters())
    families.assert_step_matches(training, model, "lm", records, "bf16")


def test_an_optimizer_on_the_host_changes_no_bit(work):
    base = families.make_model(work.path("model"), "llama")
    options = {"seq_len": 64, "dtype": "bf16", "target": "sm_90", "offload": True}
    options |= {"mesh": "sp=2", "zero": 1}
    plain, offloaded = (
        work.train(
            work.compile(base, **options, **more),
            RECORDS,
            steps=3,
            lr=1e-2,
            save_every=2,
            gpu={},
        ).weights
        for more in ({}, {"offload_optimizer": True})
    )
    assert all(weight.equal(offloaded[name]) for name, weight in plain.items())
