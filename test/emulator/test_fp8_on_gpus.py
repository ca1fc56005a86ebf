"""--dtype fp8 on emulated GPUs, whose cuBLASLt keeps to the real one's rules."""

import pytest

from harness import families, fp8

ON_HOPPER = {"target": "sm_90", "gpu": {}}


def test_one_layer_rounds_as_on_the_cpu(work):
    fp8.check_one_layer(work, **ON_HOPPER)


def test_loss_and_every_gradient(work):
    folder = fp8.make_model(work.path("model"), "qwen3")
    options = {"overlap": 2, "zero": 3, "recompute": "layer", "mlp_tile": 18}
    families.check(work, folder, dtype="fp8", **options, **ON_HOPPER)


# Of one layer's twelve products: O's, and the input's and the weight's gradient of down.
@pytest.mark.parametrize("product", [1, 4, 5])
def test_one_wrong_scale_fails_the_tolerance(work, product, monkeypatch):
    folder = fp8.make_model(work.path("model"), num_hidden_layers=1)
    job = {"records": families.make_data("lm")[:1], "global_batch": 1, "mesh": "dp=1"}
    monkeypatch.setenv("SP_EMULATE_WRONG_SCALE", str(product))
    with pytest.raises(AssertionError) as failure:
        families.check(work, folder, dtype="fp8", **job, **ON_HOPPER)
    # It is the comparison that fails, and not the run.
    assert "assert_step_matches" in [entry.name for entry in failure.traceback]
