"""Shared prefixes and the engine's calls in bf16, on emulated GPUs."""

from functools import partial

import pytest
from safetensors.torch import load_file

from harness import families, losses, reference
from harness.serving import start
from harness.trees import make_trees


@pytest.mark.parametrize(
    ("task", "family", "target", "mesh"),
    [
        ("rl", "ministral", "sm_90", "sp=2"),
        pytest.param("distill", "llama", "sm_80", "dp=2", marks=pytest.mark.long),
        pytest.param("lm", "llama", "sm_80", "tp=2", marks=pytest.mark.long),
    ],
)
def test_a_step_of_two_calls(work, task, family, target, mesh):
    folder = families.make_model(work.path("model"), family)
    model, gradients = families.load(folder), work.path("gradients.safetensors")
    settings = {"clip_low": 0.3, "clip_high": 0.4, "kl": 0.25} if task == "rl" else {}
    records = losses.add_values(task, model, make_trees(seed=0, longest=24))
    plan = work.compile(folder, 128, "bf16", task=task, target=target, mesh=mesh)
    options = {"share_prefixes": True, "save_grads": gradients, **settings}
    with start(plan, gpu={"arch": target}, **options) as engine:
        engine.forward_backward(records[:8])
        scores = engine.forward(records[:8])
        engine.forward_backward(records[8:])
        metrics = engine.optim_step()

    assert metrics["computed_tokens"] < 0.8 * metrics["tokens"]
    for values, record in zip(scores, records[:8], strict=True):
        expected = losses.aligned_logprobs(model, record)
        assert values.tolist() == pytest.approx(expected, rel=5e-2)
    expected = losses.backward(model, records, partial(losses.LOSSES[task], **settings))
    assert metrics["loss"] == pytest.approx(expected["loss"], rel=5e-2)
    reference.assert_tensors_close(
        load_file(gradients), losses.gradients_of(model), 5e-2
    )
