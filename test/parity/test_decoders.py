"""Gemma, Granite, Ministral 3, OLMo 3, Phi and SmolLM3, against transformers."""

import json

import pytest
import torch
import transformers
from transformers.modeling_layers import GenericForSequenceClassification
from transformers.models.granite.modeling_granite import GranitePreTrainedModel

from harness import adapters, families, preferences, reference
from harness.decoders import CONFIGS, make_model
from harness.families import check, edit_config, load, make_data
from harness.models import make_records
from harness.programs import refused, run

RECORDS = make_data("lm")


def cases(default, among):
    """The `default` cases, and the others marked as long."""
    return [
        case if case in default else pytest.param(*case, marks=pytest.mark.long)
        for case in among
        if case[:2] != ("granite", "reward")
    ]


TASKS = [(family, task) for family in CONFIGS for task in ("lm", "reward", "dpo")]
QUICK_TASKS = [
    *((family, "lm") for family in CONFIGS),
    ("gemma2", "dpo"),
    ("gemma3_text", "reward"),
]


@pytest.mark.parametrize(("family", "task"), cases(QUICK_TASKS, TASKS))
def test_gradients_and_the_export(work, family, task):
    folder = make_model(work.path("model"), family, task)
    training = check(work, folder, task)
    exported, source = load(training.out, task), load(folder, task)
    assert exported.config.architectures == source.config.architectures
    reference.assert_tensors_close(exported.state_dict(), source.state_dict(), 0)


@pytest.mark.parametrize(
    ("family", "task"), cases([("gemma3_text", "lm"), ("olmo3", "lm")], TASKS)
)
def test_with_every_saving_of_memory(work, family, task):
    folder = make_model(work.path("model"), family, task)
    check(work, folder, task, zero=3, recompute="layer", mlp_tile=16, overlap=2)


@pytest.mark.parametrize(("family", "task"), cases([("phi3", "lm")], TASKS))
def test_lora_and_the_merged_export(work, family, task):
    base = make_model(work.path("model"), family, task)
    plan, adapter = adapters.check(work, base, task, mesh="tp=2", lora_rank=3)
    merged = work.train(plan, make_data(task), weights=adapter, lr=0, merge_lora=True)
    expected = adapters.load_adapter(adapter, base, task).merge_and_unload()
    actual = load(merged.out, task)
    reference.assert_tensors_close(actual.state_dict(), expected.state_dict(), 1e-6)


def test_a_granite_reward_model(work):
    """transformers has no such class, but makes one as it does for the others."""

    class Scorer(GenericForSequenceClassification, GranitePreTrainedModel):
        pass

    folder, records = make_model(work.path("model"), "granite"), make_data("reward")
    plan = work.compile(folder, seq_len=64, task="reward")
    training = work.train(plan, records, global_batch=4, lr=0)
    model, report = Scorer.from_pretrained(training.out, output_loading_info=True)
    assert not any(report.values())
    families.assert_step_matches(training, model, "reward", records)


@pytest.mark.parametrize("family", CONFIGS)
def test_a_missing_key_takes_the_default_of_its_family(work, family):
    config, report = work.path("config.json"), work.path("report.json")
    config.write_text(json.dumps({"model_type": family}))
    run("spcc", config, seq_len=64, report=report)
    with torch.device("meta"):
        defaults = transformers.AutoConfig.for_model(family)
        model = transformers.AutoModelForCausalLM.from_config(defaults)
    assert json.loads(report.read_text())["parameters"] == model.num_parameters()


@pytest.mark.parametrize("family", CONFIGS)
def test_a_config_with_only_its_sizes(work, family):
    """The defaults that no shape shows, and the start of random weights."""
    sizes = {"hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 6}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    keys = {**sizes, **heads, "vocab_size": 67, "pad_token_id": 5}
    config = work.path("config.json")
    config.write_text(
        json.dumps({"model_type": family, "initializer_range": 0.2, **keys})
    )
    plan = work.compile(config, seq_len=64)
    training = work.train(plan, RECORDS, init="random", global_batch=4, lr=0)
    model = load(training.out, attn_implementation="eager")
    families.assert_step_matches(training, model, "lm", RECORDS)
    identity = 0 if family.startswith("gemma") else 1
    assert (training.weights["model.norm.weight"] == identity).all()


def test_longrope_takes_each_documents_own_table(work):
    folder = make_model(work.path("model"), "phi3")
    check(work, folder, records=make_records([33, 34, 30, 5]), seq_len=128)


@pytest.mark.parametrize("task", ["reward", "dpo"])
def test_longrope_with_short_and_long_answers_to_one_prompt(work, task):
    folder = make_model(work.path("model"), "phi3", task)
    groups = preferences.make_groups([(20, 13, 14, 2), (30, 4, 9), (25, 8, 3)])
    check(work, folder, task, groups, seq_len=128, mesh="sp=2")


def test_phi_names_remote_code_that_transformers_has_taken_in(work):
    folder = make_model(work.path("model"), "phi3")
    remote = {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}
    training = check(work, edit_config(folder, auto_map=remote), mesh="dp=1")
    assert "auto_map" not in json.loads((training.out / "config.json").read_text())


@pytest.mark.parametrize("family", ["gemma3_text", "olmo3"])
def test_the_older_spelling_of_rope_by_layer_type(work, family):
    folder = make_model(work.path("model"), family)
    older = {
        "rope_theta": 90.0,
        "rope_local_base_freq": 12.0,
        "rope_scaling": CONFIGS[family]["rope_scaling"],
    }
    check(work, edit_config(folder, drop=["rope_parameters"], **older), mesh="dp=1")


@pytest.mark.parametrize(
    ("family", "scaling"),
    [
        ("gemma3_text", {"rope_type": "yarn", "factor": 2.0}),
        ("olmo3", {"rope_type": "default"}),
        ("olmo3", None),
        ("ministral3", {"rope_type": "yarn", "factor": 8.0}),
        ("phi3", {"rope_type": "default"}),
    ],
    ids=str,
)
def test_an_override_goes_into_the_export(work, family, scaling):
    folder = make_model(work.path("model"), family)
    options = {"rope_scaling": json.dumps(scaling)} if scaling else {}
    plan = work.compile(folder, seq_len=64, rope_theta=900, **options)
    training = work.train(plan, RECORDS, global_batch=4, lr=0)
    exported = load(training.out)
    families.assert_step_matches(training, exported, "lm", RECORDS)

    before, after = load(folder).config.rope_parameters, exported.config.rope_parameters
    assert after.get("sliding_attention") == before.get("sliding_attention")
    before, after = (rope.get("full_attention", rope) for rope in (before, after))
    expected = {**(scaling or before), "rope_theta": 900}
    for key in before.keys() & {"partial_rotary_factor", "llama_4_scaling_beta"}:
        expected[key] = before[key]
    assert {key: after[key] for key in expected} == expected
    summary, _ = work.evaluate(plan, RECORDS, weights=training.out)
    assert summary["loss"] == pytest.approx(training.metrics[0]["loss"], rel=1e-5)


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("gemma2", "attn_logit_softcapping", None),
        ("granite", "logits_scaling", 2),
        ("phi3", "original_max_position_embeddings", 40),
        ("smollm3", "no_rope_layers", [1, 1]),
    ],
)
def test_weights_with_other_mathematics_are_refused(work, family, key, value):
    folder = make_model(work.path("model"), family)
    plan = work.compile(folder)
    message = refused(
        "sprun", "eval", plan, weights=edit_config(folder, **{key: value}), data="-"
    )
    assert key in message and "but the plan was compiled with" in message
