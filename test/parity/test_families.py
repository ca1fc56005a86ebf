"""Every family and task, against transformers."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from harness import families, preferences, reference
from harness.families import check, edit_config, load, make_data, make_model
from harness.models import make_records
from harness.programs import run


@pytest.mark.parametrize(("family", "task"), families.CASES)
def test_gradients_and_the_export(work, family, task):
    folder = make_model(work.path("model"), family, task)
    training = check(work, folder, task)
    exported, source = load(training.out, task), load(folder, task)
    assert exported.config.architectures == source.config.architectures
    reference.assert_tensors_close(exported.state_dict(), source.state_dict(), 0)


@pytest.mark.parametrize(
    ("family", "task", "overrides", "mesh"),
    [
        ("gpt2", "lm", {"scale_attn_by_inverse_layer_idx": True}, "dp=2"),
        ("gpt2", "lm", {"scale_attn_weights": False, "n_inner": None}, "tp=4"),
        (
            "gpt2",
            "lm",
            {"tie_word_embeddings": False, "activation_function": "relu"},
            "tp=2",
        ),
        ("bert", "mlm", {"tie_word_embeddings": False, "hidden_act": "silu"}, "tp=4"),
        ("bert", "mlm", {"pad_token_id": None, "hidden_act": "gelu_new"}, "dp=2,sp=2"),
        ("bert", "classify", {"pad_token_id": 5}, "dp=2,tp=2"),
        ("qwen3", "lm", {"attention_bias": True}, "tp=4"),
        ("qwen2", "lm", {"use_sliding_window": False}, "dp=1"),
        ("qwen2", "lm", {"layer_types": families.SLIDING}, "dp=1"),
        ("mistral", "lm", {"sliding_window": None}, "dp=1"),
        ("mistral", "lm", {"sliding_window": 2}, "dp=1"),
    ],
    ids=str,
)
def test_other_configs(work, family, task, overrides, mesh):
    folder = make_model(work.path("model"), family, task, **overrides)
    check(work, folder, task, mesh=mesh)


def test_mistral_with_layer_types(work):
    folder = make_model(work.path("model"), "ministral")
    check(work, edit_config(folder, model_type="mistral"))


@pytest.mark.parametrize(
    ("heads", "kv_heads", "sp"), [(9, 3, 2), (14, 2, 4), (28, 4, 8)]
)
def test_heads_that_sp_does_not_divide(work, heads, kv_heads, sp):
    counts = {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
    folder = make_model(work.path("model"), "qwen3", head_dim=4, **counts)
    report = work.path("report.json")
    check(work, folder, mesh=f"sp={sp}", report=report)
    most = -(-heads // sp)
    attention = json.loads(report.read_text())["attention"]
    assert attention["heads_per_rank"] == most
    assert attention["imbalance"] == pytest.approx(most * sp / heads)


@pytest.mark.parametrize("task", ["reward", "dpo"])
@pytest.mark.parametrize(
    "shape", [(3, 9, 9, 9), (12, 8, 3, 9, 2, 6), (2, 2, 9, 12), (6, 9, 9)], ids=str
)
def test_a_window_reaches_into_each_answer(work, task, shape):
    folder = make_model(work.path("model"), "mistral", task)
    check(work, folder, task, preferences.make_groups([shape, (5, 4, 4)]), mesh="sp=2")


def test_a_window_narrows_a_records_own_mask(work):
    folder = make_model(work.path("model"), "mistral")
    (record,) = make_records([30])
    own = {
        **record,
        "startend_row_indices": [[min(30, j + 4 + j % 8)] for j in range(30)],
    }
    narrowed = [
        [min(end, j + 7)] for j, (end,) in enumerate(own["startend_row_indices"])
    ]
    training = work.train(work.compile(folder), [own])
    expected = {**record, "startend_row_indices": narrowed}
    reference.assert_first_step_matches(training, folder, [expected])


def test_a_document_past_the_table_of_positions_is_split(work):
    folder = make_model(work.path("model"), "gpt2")
    (record,) = make_records([100])
    training = work.train(work.compile(folder, seq_len=128), [record])
    assert "1 long record split" in training.stdout
    pieces = [{"input_ids": record["input_ids"][i : i + 48]} for i in (0, 48, 96)]
    reference.assert_first_step_matches(training, folder, pieces)


@pytest.mark.parametrize("task", ["reward", "dpo"])
def test_a_group_past_the_table_of_positions_is_cut(work, task):
    folder = make_model(work.path("model"), "gpt2", task)
    long_prompt, long_answer = preferences.make_groups([(45, 10, 4), (3, 60, 5)])
    plan = work.compile(folder, seq_len=128, task=task)
    training = work.train(plan, [long_prompt, long_answer])
    chosen = long_answer["chosen_ids"]
    kept = [
        {**long_prompt, "prompt_ids": long_prompt["prompt_ids"][-38:]},
        {
            **long_answer,
            "prompt_ids": long_answer["prompt_ids"][-1:],
            "chosen_ids": chosen[:46] + chosen[-1:],
        },
    ]
    families.assert_step_matches(training, load(folder, task), task, kept)


@pytest.mark.parametrize(("family", "task"), [("gpt2", "lm"), ("bert", "classify")])
def test_older_tensor_names(work, family, task):
    folder = make_model(work.path("model"), family, task)
    records = make_data(task)
    expected = families.compute_loss(load(folder, task), task, records).item()

    def rename(name):
        name = name.removeprefix("transformer.").removeprefix("bert.")
        return name.replace("Norm.weight", "Norm.gamma").replace(
            "Norm.bias", "Norm.beta"
        )

    weights = load_file(folder / "model.safetensors")
    save_file({rename(k): v for k, v in weights.items()}, folder / "model.safetensors")
    summary, _ = work.evaluate(work.compile(folder, seq_len=64, task=task), records)
    assert summary["loss"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("family", "task"),
    [case for case in families.CASES if case[1] != "dpo" and case[0] != "ministral"],
)
def test_a_missing_key_takes_the_default_of_its_family(work, family, task):
    keys = {"num_hidden_layers": 2}
    config, report = work.path("config.json"), work.path("report.json")
    config.write_text(json.dumps({"model_type": family, **keys}))
    run("spcc", config, task=task, seq_len=64, report=report)
    keys["num_labels"] = 1 if task == "reward" else 2
    with torch.device("meta"):
        defaults = transformers.AutoConfig.for_model(family, **keys)
        model = families.CLASSES[task].from_config(defaults)
    assert json.loads(report.read_text())["parameters"] == model.num_parameters()


@pytest.mark.parametrize(
    ("family", "task", "config", "options"),
    [
        ("gpt2", "lm", {"attn_pdrop": 0.1, "resid_pdrop": 0.2}, {}),
        ("bert", "mlm", {"hidden_dropout_prob": 0.1}, {}),
        ("bert", "classify", {}, {"lora_rank": 2}),
        ("ministral", "dpo", {}, {"lora_rank": 3, "lora_alpha": 5}),
        ("qwen3", "reward", {}, {"rope_scaling": '{"type": "yarn", "factor": 3}'}),
    ],
)
def test_an_emitted_graph_trains_to_the_same_bits(work, family, task, config, options):
    folder = make_model(work.path("model"), family, task, **config)
    job = {"seq_len": 64, "mesh": "tp=2", "dtype": "bf16", "task": task, **options}
    graph, again = work.path("graph.mlir"), work.path("again.plan")
    run("spcc", folder, "-o", graph, emit="graph", **job)
    run("spcc", graph, "-o", again)
    first, second = (
        work.train(plan, make_data(task), lr=1e-2).out
        for plan in (work.compile(folder, **job), again)
    )
    for path in first.iterdir():
        if path.name not in ("metrics.jsonl", "run.json", "tensorboard"):
            assert path.read_bytes() == (second / path.name).read_bytes(), path.name


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [("bert", "mlm", {}), ("bert", "classify", {}), ("gpt2", "dpo", {"lora_rank": 2})],
)
def test_the_selftest(work, family, task, options):
    folder = make_model(work.path("model"), family, task)
    plan, alone = (
        work.compile(folder, seq_len=64, task=task, mesh=mesh, **options)
        for mesh in ("sp=2,tp=2", "dp=1")
    )
    assert "passed" in run("sprun", "selftest", plan, reference=alone).stdout
