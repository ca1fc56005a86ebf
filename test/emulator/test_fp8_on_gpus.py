"""--dtype fp8 on emulated GPUs, whose cuBLASLt keeps to the real one's rules."""

import pytest

from harness import families, fp8
from harness.models import make_records

ON_HOPPER = {"target": "sm_90", "gpu": {}}


def test_one_layer_rounds_as_on_the_cpu(work):
    fp8.check_one_layer(work, **ON_HOPPER)


def test_loss_and_every_gradient(work):
    folder = fp8.make_model(work.path("model"), "qwen3")
    options = {"overlap": 2, "zero": 3, "recompute": "layer", "mlp_tile": 18}
    families.check(work, folder, dtype="fp8", **options, **ON_HOPPER)


def test_any_one_wrong_scale_fails_the_tolerance(work):
    # Only the scores are damped, so that every product matters to the result.
    shape = {"damped": ("q_proj", "k_proj"), "num_hidden_layers": 1}
    folder, records = fp8.make_model(work.path("model"), **shape), make_records([40])
    plan = work.compile(folder, seq_len=40, dtype="fp8", target="sm_90")
    model = families.load(folder)

    training = work.train(plan, records, gpu={})
    families.assert_step_matches(training, model, "lm", records, "fp8")
    for product in range(12):
        env = {"SP_EMULATE_WRONG_SCALE": str(product)}
        training = work.train(plan, records, gpu={}, env=env)
        with pytest.raises(AssertionError):
            families.assert_step_matches(training, model, "lm", records, "fp8")
