"""LoRA on the experts' own matrices, against PEFT's target_parameters."""

import json

import pytest

from harness import expert_adapters, reference
from harness.experts import make_model
from harness.families import load, make_data
from harness.programs import refused, run

BOTH = "mlp.experts.gate_up_proj,mlp.experts.down_proj"
SHARDED = {"mesh": "dp=2,sp=2,tp=2", "ep": 2, "zero": 3, "recompute": "layer"}
RECORDS = make_data("lm")


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        ("qwen3_moe", "lm", {**SHARDED, "lora_targets": "q_proj"}),
        ("gpt_oss", "lm", {"mesh": "sp=2,tp=2", "ep": 2, "expert_tile": 24}),
        ("mixtral", "dpo", {"lora_parameters": "1.mlp.experts.gate_up_proj"}),
        ("glm4_moe", "lm", {"lora_parameters": "down_proj", "use_rslora": True}),
    ],
    ids=["qwen3_moe", "gpt_oss", "mixtral", "glm4_moe"],
)
def test_gradients_and_the_merged_export(work, family, task, options):
    base = make_model(work.path("model"), family)
    options = {"lora_rank": 3, "lora_alpha": 5, "lora_parameters": BOTH, **options}
    plan, adapter = expert_adapters.check(work, base, task, **options)
    merged = work.path("merged")
    run("sprun", "export", plan, weights=adapter, merge_lora=True, out=merged)
    expected = expert_adapters.load_adapter(work, adapter, base).merge_and_unload()
    reference.assert_tensors_close(
        load(merged).state_dict(), expected.state_dict(), 1e-6
    )


def test_a_recipes_key_and_going_on_from_the_adapter(work):
    base, job = make_model(work.path("model"), "qwen3_moe"), work.path("job.json")
    keys = {"r": 2, "target_parameters": BOTH.split(","), "seq_len": 64}
    job.write_text(json.dumps({"model": str(base), "dtype": "f32", **keys}))
    run("spcc", config=job, plan=(plan := work.path("job.plan")))
    adapter = work.train(plan, RECORDS, lr=1e-2).out
    config = json.loads((adapter / "adapter_config.json").read_text())
    assert config["target_modules"] == []
    assert config["target_parameters"] == ["experts.down_proj", "experts.gate_up_proj"]
    trained, _ = work.evaluate(plan, RECORDS, weights=adapter)
    again, _ = work.evaluate(work.compile(adapter, seq_len=64), RECORDS)
    assert again["loss"] == trained["loss"] < work.evaluate(plan, RECORDS)[0]["loss"]

    older = json.dumps(config | {"peft_version": "0.18.1"})
    (adapter / "adapter_config.json").write_text(older)
    message = refused("sprun", "eval", plan, weights=adapter, data=work.data(RECORDS))
    assert "swapped the inputs and the outputs" in message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lora_targets": "down_proj"}, "experts take --lora-parameters"),
        ({"lora_parameters": "mlp.gate.weight"}, "has gate_up_proj, down_proj"),
        ({"lora_parameters": BOTH, "lora_dropout": 0.1}, "a --lora-dropout of 0"),
    ],
    ids=str,
)
def test_a_refusal(work, options, words):
    base = make_model(work.path("model"), "qwen3_moe")
    job = {"seq_len": 64, "lora_rank": 2, "plan": work.path("unused.plan")}
    assert words in refused("spcc", base, **job, **options)
