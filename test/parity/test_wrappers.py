"""The text model inside a multimodal one, against transformers and PEFT."""

import json
import warnings

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness import adapters, families, reference, wrappers
from harness.families import check, edit_config, load, make_data
from harness.programs import refused, run
from harness.reference import assert_same_tensors
from harness.wrappers import make_wrapper, read_config


@pytest.mark.parametrize("has_newer_names", [False, True])
@pytest.mark.parametrize("kind", wrappers.CONFIGS)
def test_gradients_and_the_export(work, kind, has_newer_names):
    folder = make_wrapper(work.path("model"), kind)
    if has_newer_names:
        wrappers.use_newer_names(folder)
    training = check(work, folder, zero=3 if has_newer_names else 0)
    assert_same_tensors(training.weights, load_file(folder / "model.safetensors"))
    assert read_config(training.out) == read_config(folder)


@pytest.mark.parametrize("kind", wrappers.CONFIGS)
def test_an_adapter_loads_on_the_whole_model(work, kind):
    base = make_wrapper(work.path("model"), kind)
    with warnings.catch_warnings():
        # PEFT warns if it adapts layers of the vision tower that the adapter lacks.
        warnings.filterwarnings("error", message=".*missing adapter keys")
        plan, adapter = adapters.check(work, base, "lm", mesh="tp=2", lora_rank=3)
    merged = work.train(plan, make_data("lm"), weights=adapter, lr=0, merge_lora=True)
    expected = adapters.load_adapter(adapter, base, "lm").merge_and_unload()
    reference.assert_tensors_close(
        load(merged.out).state_dict(), expected.state_dict(), 1e-6
    )


def test_dpo(work):
    text = {"model_type": "mistral", **families.CONFIGS["mistral"]}
    check(
        work,
        make_wrapper(work.path("model"), "mistral3", text_config=text),
        "dpo",
        mesh="tp=2",
    )


def test_a_reward_model_leaves_out_the_output_layer(work):
    folder = make_wrapper(work.path("model"), "gemma3", tie_word_embeddings=False)
    records = make_data("reward")
    training = work.train(
        work.compile(folder, seq_len=64, task="reward", mesh="tp=2"),
        records,
        lr=0,
        global_batch=4,
    )
    model = load(training.out, "reward")
    assert model.config.architectures == ["Gemma3ForSequenceClassification"]
    families.assert_step_matches(training, model, "reward", records)


def test_random_weights_are_those_of_the_text_model(work):
    plan = work.compile(make_wrapper(work.path("model"), "qwen2_5_vl"), seq_len=64)
    records = make_data("lm")
    training = work.train(plan, records, init="random", lr=0, global_batch=4)
    model = families.choose_class("lm", True).from_pretrained(training.out)
    assert training.metrics[0]["loss"] == pytest.approx(
        reference.mean_loss(model, records), rel=1e-4
    )


@pytest.mark.parametrize("kind", wrappers.CONFIGS)
def test_a_missing_key_takes_the_default_of_its_wrapper(work, kind):
    config, report = work.path("config.json"), work.path("report.json")
    config.write_text(json.dumps({"model_type": kind}))
    run("spcc", config, seq_len=64, report=report)
    assert json.loads(report.read_text())[
        "parameters"
    ] == wrappers.count_text_parameters(config)


def test_a_flat_config(work):
    """Qwen2.5-VL's on the hub has no text_config."""
    folder = make_wrapper(work.path("model"), "qwen2_5_vl")
    nested, data = work.compile(folder, seq_len=64), work.data(make_data("lm"))
    text = dict(wrappers.CONFIGS["qwen2_5_vl"]["text_config"])
    del text["rms_norm_eps"]
    check(work, edit_config(folder, drop=["text_config"], **text), mesh="dp=1")
    assert "is not set, but the plan" in refused("sprun", "eval", nested, data=data)


@pytest.mark.parametrize("kind", ["gemma3", "qwen2_5_vl"])
def test_longer_rope_goes_into_the_text_config(work, kind):
    folder, records = make_wrapper(work.path("model"), kind), make_data("lm")
    yarn = '{"rope_type": "yarn", "factor": 4}'
    training = work.train(
        work.compile(folder, seq_len=64, rope_scaling=yarn),
        records,
        lr=0,
        global_batch=4,
    )
    model = load(training.out)
    own = read_config(folder)["text_config"]["rope_parameters"]
    rope = model.config.text_config.rope_parameters
    rope = rope.get("full_attention", rope)
    assert (rope["rope_type"], rope["factor"]) == ("yarn", 4)
    assert rope.get("mrope_section") == own.get("mrope_section")
    families.assert_step_matches(training, model, "lm", records)


def test_a_stored_head_unties_mistral(work):
    """Mistral Small's config leaves its head tied, and its weights have their own."""
    folder = work.path("model")
    load(make_wrapper(work.path("whole"), "mistral3")).save_pretrained(
        folder, max_shard_size="40KB"
    )
    training = check(
        work, edit_config(folder, drop=["tie_word_embeddings"]), mesh="dp=1"
    )
    assert read_config(training.out)["tie_word_embeddings"] is False


def test_training_changes_the_text_model_alone(work):
    folder = make_wrapper(work.path("model"), "qwen3_vl")
    source = load_file(folder / "model.safetensors")
    source["mtp.fc.weight"] = torch.randn(3, 5).half()
    source["model.visual.position_ids"] = torch.arange(7)
    save_file(source, folder / "model.safetensors")
    files = [
        "preprocessor_config.json",
        "processor_config.json",
        "video_preprocessor_config.json",
    ]
    for name in files:
        (folder / name).write_text(json.dumps({"name": name}))

    plan = work.compile(folder, seq_len=64, mesh="dp=2")
    training = work.train(plan, make_data("lm"), lr=1e-2, steps=1, save_every=1)
    again = work.path("again")
    run("sprun", "export", plan, checkpoint=training.out, out=again)
    for out in (training.out, again):
        exported = load_file(out / "model.safetensors")
        assert exported.keys() == source.keys()
        changed = {k for k, v in source.items() if not torch.equal(v, exported[k])}
        assert changed == {k for k in source if k.startswith(families.TEXT_MODULES)}
        for name in files:
            assert (out / name).read_text() == (folder / name).read_text()


def test_a_text_model_keeps_its_layers_for_multi_token_prediction(work):
    folder = families.make_model(work.path("model"), "qwen3")
    source = load_file(folder / "model.safetensors") | {
        "mtp.fc.weight": torch.randn(3, 5)
    }
    save_file(source | {"v_head.weight": torch.ones(2)}, folder / "model.safetensors")
    training = work.train(work.compile(folder, seq_len=64), make_data("lm"), lr=0)
    assert_same_tensors(training.weights, source)


def test_a_record_with_an_image_is_refused(work):
    plan = work.compile(make_wrapper(work.path("model"), "qwen3_vl"))
    text = {"input_ids": [1, 2, 3], "images": [], "mm_token_type_ids": [0, 0, 0]}
    assert work.evaluate(plan, [text])[0]["labels"] == 2
    for key, value in [
        ("pixel_values", [[0.5, 1.0]]),
        ("images", ["a.png"]),
        ("mm_token_type_ids", [0, 1, 0]),
    ]:
        message = refused("sprun", "eval", plan, data=work.data([text | {key: value}]))
        assert f"{key} is" in message
        assert "only text is trained" in message
