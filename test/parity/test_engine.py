"""The Python package's calls, against PyTorch on each record alone."""

from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import spcc
from harness import adapters, experts, families, losses, reference
from harness.serving import start
from harness.trees import count_distinct_prefixes, make_rollouts, make_trees

# With overlap, the ranks sum their gradients in a step's last micro-batch.
PLANS = [
    {},
    {"mesh": "dp=2,sp=2,tp=2", "zero": 1, "overlap": 2},
    {"mesh": "dp=2", "zero": 3, "offload_optimizer": True},
]
NO_LABELS = {"input_ids": [3], "advantages": 1, "reference_logprobs": [0]}


def assert_scores_match(found, model, records):
    for values, record in zip(found, records, strict=True):
        assert values.dtype == np.float32
        expected = losses.aligned_logprobs(model, record)
        assert values.tolist() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("options", PLANS, ids=["alone", "overlap", "zero3"])
def test_steps_of_several_calls_are_pytorchs(work, llama, options):
    model, gradients = reference.load(llama), work.path("gradients.safetensors")
    # An epsilon near the gradients' size makes their scale matter to Adam.
    adam = reference.make_adamw(model, lr=0.01, weight_decay=0.1, eps=1e-3)
    settings = {"clip_high": 0.28, "kl": 0.1}
    plan = work.compile(llama, 64, task="rl", **options)
    with start(
        plan, weight_decay=0.1, adam_epsilon=1e-3, save_grads=gradients, **settings
    ) as engine:
        for step in (1, 2):
            plain = make_trees(seed=step)
            records = losses.add_values("rl", model, plain)
            engine.forward_backward([NO_LABELS] if step == 2 else [])
            engine.forward_backward(records[:3])
            assert_scores_match(engine.forward(plain), model, plain)
            engine.forward_backward(iter(records[3:]))
            metrics = engine.optim_step(lr=0.01)

            loss = partial(losses.rl_loss, **settings)
            for name, value in losses.backward(model, records, loss).items():
                assert metrics[name] == pytest.approx(value, rel=1e-4), name
            if step == 1:
                expected = losses.gradients_of(model)
                reference.assert_tensors_close(load_file(gradients), expected, 1e-4)
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            adam.step()
            assert metrics["grad_norm"] == pytest.approx(norm.item(), rel=1e-4)
            assert metrics["step"] == engine.step == step
            assert metrics["labels"] == reference.count_labels(records)
            assert metrics["computed_tokens"] < metrics["tokens"]

            engine.export(work.folder / "policy")
            exported = reference.load(work.folder / "policy").state_dict()
            reference.assert_tensors_close(exported, model.state_dict(), 1e-5)


def test_one_call_gives_the_bits_of_sprun_train(work, llama):
    plan, records = work.compile(llama, 64), make_rollouts(20, [5, 9, 3, 7])
    training = work.train(plan, records, share_prefixes=True, lr=0.01, threads=1)
    with start(plan, share_prefixes=True, lr=0.01) as engine:
        counts = engine.forward_backward(records)
        assert counts["computed_tokens"] == count_distinct_prefixes(records)
        assert engine.optim_step()["loss"] == training.metrics[0]["loss"]
        engine.export(policy := work.path("policy"))
    weights = "model.safetensors"
    assert (policy / weights).read_bytes() == (training.out / weights).read_bytes()


def test_the_routers_loss_is_a_mean_over_all_calls(work):
    folder = experts.make_model(work.path("model"), "qwen3_moe")
    plan = work.compile(folder, 32, router_loss=0.5)
    # Each fills most of a row, so the rows are the same in one call and in two.
    records = [*make_rollouts(4, [25]), *make_rollouts(20, [6], seed=1)]
    whole = work.train(plan, records, global_batch=2, lr=0)
    with start(plan, save_grads=work.folder / "gradients") as engine:
        for record in records:
            engine.forward_backward([record])
        metrics = engine.optim_step()
    for key in ("loss", "router_loss", "busiest_expert", "token_accuracy"):
        assert metrics[key] == pytest.approx(whole.metrics[0][key], rel=1e-5), key
    found = load_file(work.folder / "gradients")
    reference.assert_tensors_close(found, whole.gradients, 1e-5)


def test_preferences_are_a_mean_over_all_pairs(work, llama):
    plan, records = work.compile(llama, 64, task="dpo"), families.make_data("dpo")
    whole = work.train(plan, records, global_batch=4, lr=0)
    with start(plan, save_grads=work.folder / "gradients") as engine:
        engine.forward_backward(records[:1])
        with pytest.raises(spcc.InputError, match="the plan's task is dpo"):
            engine.forward(records)
        engine.forward_backward(records[1:])
        assert engine.optim_step()["pairs"] == whole.metrics[0]["pairs"]
    found = load_file(work.folder / "gradients")
    reference.assert_tensors_close(found, whole.gradients, 1e-5)


def test_an_export_under_lora_has_the_adapters_alone(work, llama):
    plan, policy = work.compile(llama, 64, lora_rank=2), work.path("policy")
    records = make_rollouts(10, [5, 9])
    with start(plan) as engine:
        for _ in range(2):
            engine.forward_backward(records)
            engine.optim_step(lr=0.05)
            engine.export(policy)
            model = adapters.load_adapter(policy, llama, "lm")
            assert_scores_match(engine.forward(records), model, records)
    assert [file.name for file in policy.glob("*.safetensors")] == [adapters.WEIGHTS]


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "bf16", "mesh": "dp=2", "zero": 1, "overlap": 1},
        {"lora_rank": 2, "lora_dropout": 0.3},
    ],
    ids=["zero", "dropout"],
)
def test_a_resumed_engine_gives_the_same_bits(work, llama, options):
    plan, run_folder = work.compile(llama, 64, **options), work.path("run")

    def take_step(engine):
        records = make_trees(seed=engine.step)
        engine.forward_backward(records[:9])
        engine.forward_backward(records[9:])
        metrics = {**engine.optim_step(lr=0.01), "seconds": 0}
        engine.export(policy := work.folder / "policy")
        (weights,) = policy.glob("*.safetensors")
        scores = [values.tobytes() for values in engine.forward(records)]
        return metrics, scores, weights.read_bytes()

    with start(plan, share_prefixes=True) as engine:
        take_step(engine)
        engine.save(run_folder)
        expected = [take_step(engine) for _ in range(2)]
    with start(plan, share_prefixes=True, resume=run_folder) as engine:
        assert [take_step(engine) for _ in range(2)] == expected
