"""LoRA, against PEFT."""

import json
import math

import pytest
import torch
from peft import AutoPeftModel, LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig

from harness import adapters, families, reference
from harness.families import load, make_data, make_model
from harness.programs import refused, run


@pytest.mark.parametrize(
    ("family", "task", "mesh"),
    [
        ("llama", "lm", "dp=1"),
        ("llama", "lm", "dp=2,sp=2,tp=2"),
        ("qwen2", "dpo", "sp=2,tp=2"),
        ("qwen3", "lm", "tp=4"),
        ("mistral", "reward", "tp=2"),
        ("gpt2", "lm", "sp=2,tp=2"),
        ("gpt2", "dpo", "dp=2"),
        ("bert", "mlm", "tp=2"),
        ("bert", "classify", "sp=2,tp=2"),
        ("roberta", "mlm", "sp=2"),
        ("roberta", "classify", "tp=2"),
        ("modernbert", "mlm", "tp=2"),
        ("modernbert", "classify", "sp=2,tp=2"),
    ],
)
def test_gradients_and_the_merged_export(work, family, task, mesh):
    base = make_model(work.path("model"), family, task)
    plan, adapter = adapters.check(
        work, base, task, mesh=mesh, lora_rank=3, lora_alpha=5
    )

    merged = work.train(plan, make_data(task), weights=adapter, lr=0, merge_lora=True)
    expected = adapters.load_adapter(adapter, base, task).merge_and_unload()
    actual = load(merged.out, task)
    reference.assert_tensors_close(actual.state_dict(), expected.state_dict(), 1e-6)


def test_adapters_start_as_pefts_do(work):
    base = make_model(work.path("model"), "llama", hidden_size=256)
    plan = work.compile(base, seq_len=64, lora_rank=8, task="dpo", mesh="tp=2")
    training = work.train(plan, make_data("dpo"), lr=0)
    assert training.metrics[0]["loss"] == pytest.approx(math.log(2), abs=1e-6)

    config = LoraConfig(r=8, target_modules="all-linear", task_type="CAUSAL_LM")
    theirs = work.path("peft")
    get_peft_model(load(base), config).save_pretrained(theirs)
    expected, actual = (load_file(x / adapters.WEIGHTS) for x in (theirs, training.out))
    assert {k: v.shape for k, v in actual.items()} == {
        k: v.shape for k, v in expected.items()
    }
    for name, weight in actual.items():
        bound = 0 if "lora_B" in name else weight.shape[1] ** -0.5
        assert weight.abs().max() <= bound
        assert weight.std() == pytest.approx(bound / math.sqrt(3), rel=0.15)
    assert (
        json.loads((training.out / "adapter_config.json").read_text())["lora_alpha"]
        == 16
    )


def test_training_follows_adamw_and_the_adapter_evaluates(work):
    base, records = make_model(work.path("model"), "qwen2"), make_data("lm")
    plan = work.compile(base, seq_len=64, lora_rank=4, mesh="sp=2")
    start = adapters.randomise(work.train(plan, records, lr=0).out)
    options = {"lr": 1e-2, "schedule": "constant", "clip": 0, "weight_decay": 0.1}
    tuned = work.train(plan, records, weights=start, global_batch=4, steps=3, **options)

    model = adapters.load_adapter(start, base, "lm")
    optimizer = reference.make_adamw(model, 1e-2, 0.1)
    for line in tuned.metrics:
        assert line["loss"] == pytest.approx(
            reference.backward(model, records), rel=1e-4
        )
        optimizer.step()
    expected = pytest.approx(reference.mean_loss(model, records), rel=1e-4)
    assert (
        reference.mean_loss(adapters.load_adapter(tuned.out, base, "lm"), records)
        == expected
    )
    assert work.evaluate(plan, records, weights=tuned.out)[0]["loss"] == expected


@pytest.mark.parametrize("task", ["lm", "dpo"])
def test_frozen_weights_take_two_bytes_each(work, task):
    config, report = work.path("config.json"), work.path("report.json")
    config.write_text(json.dumps({"model_type": "llama", "num_hidden_layers": 2}))
    run("spcc", config, task=task, seq_len=64, lora_rank=8, report=report)
    counts = json.loads(report.read_text())
    memory, trained = counts["memory"], counts["trained_parameters"]
    assert trained == 2 * 8 * (4 * 2 * 4096 + 3 * (4096 + 11008))
    # DPO's reference has its own copy of the adapters.
    adapter_copies = 2 if task == "dpo" else 1
    assert memory["parameters_bytes"] == pytest.approx(
        2 * (counts["parameters"] + adapter_copies * trained), rel=1e-3
    )
    assert memory["gradients_bytes"] == pytest.approx(4 * trained, abs=64)
    assert memory["optimizer_bytes"] == 12 * trained


def test_a_merge_in_bf16_starts_from_the_unrounded_weights(work):
    base = make_model(work.path("model"), "gpt2")
    plan = work.compile(base, seq_len=64, dtype="bf16", lora_rank=2)
    merged = work.train(plan, make_data("lm"), lr=0, merge_lora=True)
    reference.assert_tensors_close(
        merged.weights, load_file(base / "model.safetensors"), 0
    )


def test_the_adapter_keeps_a_new_head_and_the_edited_config(work):
    base = make_model(work.path("model"), "llama", max_position_embeddings=16)
    groups, yarn = make_data("reward"), '{"rope_type": "yarn", "factor": 4}'
    plan = work.compile(base, seq_len=64, task="reward", lora_rank=2, rope_scaling=yarn)
    tuned = work.train(plan, groups, lr=1e-2, steps=2).out
    config = AutoConfig.from_pretrained(tuned / "model_config.json")
    model = families.CLASSES["reward"].from_pretrained(base, config=config)
    model = adapters.PeftModel.from_pretrained(model, tuned)
    with torch.no_grad():
        expected = families.compute_loss(model, "reward", groups).item()
    summary, _ = work.evaluate(plan, groups, weights=tuned)
    assert summary["loss"] == pytest.approx(expected, rel=1e-4)


def test_refusals(work):
    base, records = make_model(work.path("model"), "llama"), make_data("lm")
    plan, data = work.compile(base, lora_rank=2), work.data(records)
    adapter = work.train(plan, records).out
    for options in ({}, {"lora_rank": 3}, {"lora_rank": 2, "lora_alpha": 2}):
        message = refused(
            "sprun", "eval", work.compile(base, **options), weights=adapter, data=data
        )
        assert "--lora-rank 2 --lora-alpha 4" in message
    message = refused("sprun", "train", plan, data=data, out=base, overwrite=True)
    assert "holds the model, which the adapter needs" in message
    message = refused(
        "sprun", "train", work.compile(base), data=data, out=adapter, merge_lora=True
    )
    assert "the plan has no adapters" in message
    assert "needs --lora-rank" in refused(
        "spcc", base, "-o", plan, seq_len=8, lora_alpha=2
    )


def test_an_adapter_that_would_give_another_model_is_refused(work):
    base, data = make_model(work.path("model"), "llama"), work.data(make_data("lm"))
    plain, other = (
        work.compile(base, lora_rank=2, **x) for x in ({}, {"rope_theta": 70})
    )
    tuned = work.train(
        work.compile(base, lora_rank=2, rope_theta=50), make_data("lm")
    ).out
    for plan in (plain, other):
        assert "rope_theta is 50" in refused(
            "sprun", "eval", plan, weights=tuned, data=data
        )

    pissa, half = work.path("pissa"), work.path("half")
    config = {"r": 2, "lora_alpha": 4, "target_modules": ["q_proj"]}
    get_peft_model(
        load(base), LoraConfig(init_lora_weights="pissa", **config)
    ).save_pretrained(pissa)
    assert "init_lora_weights" in refused(
        "sprun", "eval", plain, weights=pissa, data=data
    )
    get_peft_model(load(base), LoraConfig(**config)).save_pretrained(half)
    assert (
        "leaves out 12 layers"
        in run("sprun", "eval", plain, weights=half, data=data).stderr
    )
    weights = load_file(half / adapters.WEIGHTS)
    save_file(
        {k: v for k, v in weights.items() if "lora_B" in k}, half / adapters.WEIGHTS
    )
    assert "only one of the two" in refused(
        "sprun", "eval", plain, weights=half, data=data
    )


def test_a_masked_models_adapter_names_its_class(work):
    base = make_model(work.path("model"), "bert", "mlm")
    tuned = work.train(
        work.compile(base, task="mlm", lora_rank=2), make_data("mlm")
    ).out
    assert (
        type(AutoPeftModel.from_pretrained(tuned).get_base_model()).__name__
        == "BertForMaskedLM"
    )
