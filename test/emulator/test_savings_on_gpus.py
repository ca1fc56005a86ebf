"""ZeRO, recomputation, tiling and offload, on emulated GPUs with real streams."""

import pytest

from harness import families, reference
from harness.savings import SAVINGS


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return families.make_model(
        folder, "qwen2", num_hidden_layers=3, attention_dropout=0.0
    )


@pytest.mark.parametrize("savings", ["plain", "all"])
@pytest.mark.parametrize("zero", range(4))
def test_loss_and_every_gradient(work, model, zero, savings):
    target = ["sm_80", "sm_90"][zero % 2]
    options = {"target": target, "mesh": "dp=2,sp=2", "zero": zero, **SAVINGS[savings]}
    families.check(work, model, dtype="bf16", gpu={"arch": target}, **options)


@pytest.mark.parametrize("savings", ["plain", "all"])
def test_chunks_travel_beside_their_gemms(work, savings):
    model = families.make_model(work.path("model"), "llama")
    options = {"target": "sm_90", "zero": 3, "overlap": 4, **SAVINGS[savings]}
    families.check(work, model, dtype="bf16", gpu={}, **options)


@pytest.mark.parametrize(("target", "micro_batch"), [("sm_90", 1), ("sm_80", 2)])
def test_heads_travel_beside_attention(work, target, micro_batch):
    model = families.make_model(work.path("model"), "gpt2")
    options = {"target": target, "mesh": "sp=2", "micro_batch": micro_batch}
    families.check(
        work, model, dtype="bf16", gpu={"arch": target}, overlap=2, **options
    )


@pytest.mark.parametrize("zero", [0, 1])
def test_spreading_the_update_changes_no_bit(work, model, zero):
    job = {
        "seq_len": 64,
        "dtype": "bf16",
        "target": "sm_90",
        "mesh": "dp=2",
        "zero": zero,
    }
    first, second = (
        work.train(
            work.compile(model, overlap=overlap, **job),
            families.make_data("lm"),
            global_batch=4,
            steps=2,
            lr=1e-2,
            gpu={},
        )
        for overlap in (0, 1)
    )
    reference.assert_tensors_close(second.weights, first.weights, 0)


def test_recomputation_changes_no_bit(work):
    rates = {"attn_pdrop": 0.1, "resid_pdrop": 0.1}
    folder = families.make_model(work.path("model"), "gpt2", n_layer=3, **rates)
    job = {"seq_len": 64, "dtype": "bf16", "target": "sm_90", "mesh": "sp=2", "zero": 3}
    first, second = (
        work.train(
            work.compile(folder, **job, **options),
            families.make_data("lm"),
            lr=1e-2,
            gpu={},
        )
        for options in ({}, {"recompute": "layer", "offload": True})
    )
    reference.assert_tensors_close(second.weights, first.weights, 0)
