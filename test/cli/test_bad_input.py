"""Bad input gets exit status 2, and one message that names it."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness.models import make_llama, make_records
from harness.programs import refused, run

RECORDS = make_records([9, 12])


@pytest.fixture
def model(work, llama):
    """A copy that a test may break."""
    return shutil.copytree(llama, work.path("model"))


def edit_config(model, **changes):
    path = model / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def refused_training(work, plan, data=None, **options):
    out = work.path("out")
    data = data or work.data(RECORDS)
    message = refused("sprun", "train", plan, data=data, out=out, **options)
    assert not out.exists()
    return message


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "dbrx"}, 'model_type is "dbrx": that is not supported'),
        ({"model_type": None}, "model_type is missing"),
        ({"hidden_size": "wide"}, 'hidden_size is "wide"'),
        ({"num_hidden_layers": 0}, "num_hidden_layers is 0"),
        ({"vocab_size": 2**40}, "vocab_size is 1099511627776"),
        ({"intermediate_size": 7.5}, "intermediate_size is 7.5"),
        ({"num_key_value_heads": 3}, "must divide num_attention_heads, 8"),
        ({"head_dim": 7}, "even head size"),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        ({"attention_dropout": 1.5}, "attention_dropout is 1.5"),
        ({"tie_word_embeddings": "yes"}, "true or false"),
        ({"rms_norm_eps": -1}, "rms_norm_eps is -1"),
        ({"pad_token_id": 67}, "pad_token_id is 67"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"rope_scaling": "linear"}, 'rope_scaling is "linear"'),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic"'),
        ({"quantization_config": {"bits": 4}}, "quantised"),
        ({"auto_map": {"AutoModelForCausalLM": "a.B"}}, "remote code"),
    ],
)
def test_config(work, model, changes, named):
    edit_config(model, **changes)
    plan = work.path("job.plan")
    message = refused("spcc", model, "-o", plan, seq_len=32)
    assert "config.json" in message
    assert named in message
    assert not plan.exists()


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b'{\n"model_type": "llama",\n}', "config.json:3: is not valid JSON"),
        (b"", "is not valid JSON"),
        (b"[1]", "must hold a JSON object"),
        (b"[" * 100_000, "nested more than 64"),
        ('{"model_type": "llama"}'.encode("utf-16"), "UTF-16"),
    ],
    ids=["comma", "empty", "list", "deep", "utf-16"],
)
def test_config_that_is_no_json_object(work, model, content, named):
    (model / "config.json").write_bytes(content)
    assert named in refused("spcc", model, "-o", work.path("job.plan"), seq_len=32)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "--seq-len N is required"),
        (["--seq-len", "0"], "--seq-len: must be a whole number"),
        (["--seq-len", "32", "--mesh", "pp=2"], "cannot use 'pp=2'"),
        (["--seq-len", "32", "--mesh", "sp=2,sp=2"], "at most once"),
        (["--seq-len", "32", "--mesh", "sp=0"], "cannot use 'sp=0'"),
        (["--seq-len", "32", "--mesh", "sp=5"], "sp can be 1, 2, 4, 8, 16 or 32"),
        (["--seq-len", "32", "--mesh", "tp=16"], "tp can be 1, 2, 4 or 8"),
        (["--seq-len", "32", "--dtype", "f16"], "must be bf16 or f32"),
        (["--seq-len", "32", "--emit", "all"], "The stages are graph, specialise"),
        (["--seq-len", "32", "--memory", "100KiB"], "over --memory 100.00 KiB"),
        (["--seq-len", "32", "--report", "/no/such/r.json"], "no folder /no/such"),
        (["--seq-len", "32", "--fast"], "--fast"),
    ],
)
def test_compiler_options(work, llama, words, named):
    plan = work.path("job.plan")
    assert named in refused("spcc", llama, "-o", plan, *words)
    assert not plan.exists()


def test_a_model_that_is_nowhere(work):
    message = refused("spcc", "nobody/nothing", "-o", work.path("job.plan"), seq_len=8)
    assert "hf download nobody/nothing" in message


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('{"input_ids": [1, 67]}', "input_ids[1] is 67, outside the model's"),
        ('{"input_ids": [1, -100]}', "input_ids[1] is -100"),
        ('{"input_ids": [1, 4294967297]}', "input_ids[1] is 4294967297"),
        ('{"input_ids": [1, 2], "labels": [1, 99]}', "labels[1] is 99"),
        ('{"input_ids": [1, 2], "labels": [1, -1]}', "labels[1] is -1"),
        ('{"input_ids": [1, 2], "labels": [1]}', "2 input_ids and 1 labels"),
        ('{"input_ids": [1, 2], "labels": []}', "2 input_ids and 0 labels"),
        ('{"input_ids": [1, 2.5]}', "input_ids[1] must be an integer, not 2.5"),
        ('{"input_ids": [[1, 2]]}', "input_ids[0] must be an integer"),
        ('{"input_ids": "1 2"}', "input_ids must be a list"),
        ('{"input_ids": []}', "input_ids is empty"),
        ('{"ids": [1, 2]}', "has no input_ids"),
        ('{"input_ids": [1, 2', "is not valid JSON"),
        ("[1, 2]", "must be one JSON object"),
        ('{"input_ids": [1, 2], "attention_mask": [1, 0]}', "marks padding"),
        ('{"input_ids": [1, 2], "completion_mask": [0, 1]}', "and no labels"),
    ],
)
def test_record(work, llama, line, named):
    data = work.path("data.jsonl")
    data.write_text('{"input_ids": [1, 2]}\n\n' + line + "\n")
    message = refused_training(work, work.compile(llama, mesh="dp=2,sp=2"), data)
    assert f"{data}:3: " in message
    assert named in message


def test_no_records(work, llama):
    assert "has no records" in refused_training(
        work, work.compile(llama), work.data([])
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"global_batch": 3}, "3 is not a multiple of 2"),
        ({"lr": "fast"}, "--lr: must be a number"),
        ({"lr": "nan"}, "--lr: must be a number"),
        ({"min_lr": 1}, "above --lr"),
        ({"warmup": 1, "warmup_ratio": 0.1}, "both given"),
        ({"init": "random", "weights": "."}, "both given"),
        ({"eval_every": 2}, "needs --eval-data"),
        ({"save_grads": "/no/such/file"}, "no folder /no/such"),
    ],
)
def test_training_options(work, llama, options, named):
    assert named in refused_training(work, work.compile(llama, mesh="dp=2"), **options)


@pytest.mark.parametrize(
    ("tensor", "named"),
    [
        (None, "have no tensor model.norm.weight"),
        (torch.ones(41), "model.norm.weight has shape [41], but the plan needs [40]"),
        (torch.ones(40, dtype=torch.int8), "model.norm.weight is I8"),
    ],
)
def test_tensor(work, model, tensor, named):
    weights = load_file(model / "model.safetensors")
    weights["model.norm.weight"] = tensor
    weights = {name: value for name, value in weights.items() if value is not None}
    save_file(weights, model / "model.safetensors")
    assert named in refused_training(work, work.compile(model, mesh="tp=2"))


def test_weights_that_are_cut_short(work, model):
    path = model / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-10])
    assert "cut short" in refused_training(work, work.compile(model))


def test_an_index_that_leaves_its_folder(work, model):
    (model / "model.safetensors").rename(model.parent / "outside.safetensors")
    index = {"weight_map": {"lm_head.weight": "../outside.safetensors"}}
    (model / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "not the name of a file" in refused_training(work, work.compile(model))


def test_pickled_weights(work, model):
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    assert "save_pretrained" in refused_training(work, work.compile(model))


def test_tied_tensors_that_differ(work, model):
    edit_config(model, tie_word_embeddings=True)
    assert "lm_head.weight differs" in refused_training(work, work.compile(model))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"num_hidden_layers": 3}, "num_hidden_layers is 3"),
        ({"rms_norm_eps": 1e-3}, "rms_norm_eps is 0.001"),
        ({"rope_parameters": {"rope_theta": 5.0}}, "rope_theta is 5.0"),
        ({"attention_bias": True}, "attention_bias is true"),
    ],
)
def test_weights_of_another_model(work, llama, changes, named):
    other = make_llama(work.path("other"), **changes)
    assert named in refused_training(work, work.compile(llama), weights=other)


def test_random_weights_are_never_a_default(work, llama):
    config = shutil.copy(llama / "config.json", work.path("lone.json"))
    assert "--init random" in refused_training(work, work.compile(config))


def test_a_file_that_is_no_plan(work, llama):
    assert "is not a plan" in refused("sprun", "inspect", llama / "config.json")
    plan = work.compile(llama)
    plan.write_bytes(plan.read_bytes()[:-1])
    assert f"{plan}: is damaged" in refused_training(work, plan)


def test_another_run_is_kept_unless_asked(work, model):
    plan, data = work.compile(model), work.data(RECORDS)
    first = work.train(plan, RECORDS, steps=2)
    for folder in (first.out, model):
        assert "--overwrite" in refused("sprun", "train", plan, data=data, out=folder)
    assert len(first.metrics) == 2
    run("sprun", "train", plan, data=data, out=first.out, overwrite=True)
    assert len(first.metrics) == 1


def test_weights_that_are_not_finite(work, model):
    weights = load_file(model / "model.safetensors")
    weights["model.layers.0.mlp.up_proj.weight"][3, 3] = float("nan")
    save_file(weights, model / "model.safetensors")
    out, plan = work.path("out"), work.compile(model, mesh="sp=2")
    result = run("sprun", "train", plan, data=work.data(RECORDS), out=out, status=1)
    assert result.stderr.count("no model is written") == 1
    assert not (out / "model.safetensors").exists()


def test_a_last_update_that_overflows(work, llama):
    out, plan = work.path("out"), work.compile(llama)
    result = run(
        "sprun", "train", plan, data=work.data(RECORDS), out=out, lr=1e39, status=1
    )
    assert "holds NaN or infinity" in result.stderr
    assert not list(out.glob("model*"))


def test_an_output_that_is_an_input(work, llama):
    plan, data = work.compile(llama), work.data(RECORDS)
    assert "is an input" in refused("sprun", "eval", plan, data=data, scores=data)
