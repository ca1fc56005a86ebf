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
