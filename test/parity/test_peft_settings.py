"""LoRA's targets, dropout, scale and trained modules, in both directions with PEFT."""

import json

import pytest
import torch
from peft import LoraConfig, get_peft_model

from harness import adapters, families, reference, wrappers
from harness.dropout import count_llama_adapters, use_sprun_masks
from harness.programs import refused, run

RECORDS = families.make_data("lm")
EMBEDDINGS = "embed_tokens,lm_head"


def read_config(adapter):
    return json.loads((adapter / "adapter_config.json").read_text())


@pytest.mark.parametrize("mesh", ["dp=1", "tp=2"])
@pytest.mark.parametrize("family", ["llama", "qwen2"], ids=["untied", "tied"])
def test_targets_and_trained_embeddings(work, family, mesh):
    base = families.make_model(work.path("model"), family)
    options = {"lora_targets": "q_proj,mlp.down_proj", "train_modules": EMBEDDINGS}
    plan, adapter = adapters.check(
        work, base, "lm", mesh=mesh, lora_rank=4, use_rslora=True, **options
    )
    config = read_config(adapter)
    assert config["target_modules"] == ["down_proj", "q_proj"]
    assert config["modules_to_save"] == EMBEDDINGS.split(",")

    tuned = work.train(plan, RECORDS, weights=adapter, lr=1e-2).out
    ours = work.evaluate(plan, RECORDS, weights=tuned)[0]["loss"]
    theirs = reference.mean_loss(adapters.load_adapter(tuned, base, "lm"), RECORDS)
    assert ours == pytest.approx(theirs, rel=1e-5)
    merged = work.path("merged")
    run("sprun", "export", plan, weights=tuned, merge_lora=True, out=merged)
    whole = reference.mean_loss(families.load(merged), RECORDS)
    assert ours == pytest.approx(whole, rel=1e-5)


def test_dpo_has_a_copy_of_the_trained_modules_as_its_reference(work):
    base = families.make_model(work.path("model"), "llama")
    options = {"mesh": "sp=2", "zero": 3, "train_modules": "k_proj,model.norm"}
    adapters.check(work, base, "dpo", lora_rank=2, **options)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"target_modules": ["v_proj", "absent"], "use_rslora": True}),
        ("llama", {"target_modules": r".*\.1\.self_attn\.[qo]_proj"}),
        ("qwen2", {"modules_to_save": ["embed_tokens", "lm_head", "norm"]}),
        ("qwen2", {"modules_to_save": ["embed_tokens"]}),
        ("llama", {"target_modules": ["v_proj", "up_proj"], "layers_to_transform": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore:Model has `tie_word_embeddings=True`")
def test_an_adapter_of_peft_goes_on_with_its_own_settings(work, family, settings):
    base, adapter = families.make_model(work.path("model"), family), work.path("lora")
    model = get_peft_model(
        families.load(base), LoraConfig(r=3, lora_alpha=5, **settings)
    )
    with torch.no_grad():
        for weight in model.parameters():
            weight += weight.requires_grad * 0.1 * torch.randn_like(weight)
    model.save_pretrained(adapter, save_embedding_layers=False)
    plan = work.compile(adapter, seq_len=64, mesh="tp=2")
    training = work.train(plan, RECORDS, global_batch=4, lr=0)
    families.assert_step_matches(training, model, "lm", RECORDS)

    merged = work.path("merged")
    run("sprun", "export", plan, merge_lora=True, out=merged)
    assert reference.mean_loss(families.load(merged), RECORDS) == pytest.approx(
        training.metrics[0]["loss"], rel=1e-5
    )
    if settings.get("modules_to_save") == ["embed_tokens"]:
        tied = work.compile(base, lora_rank=3, lora_alpha=5, train_modules="lm_head")
        assert "--untie-embeddings" in refused(
            "sprun", "eval", tied, weights=adapter, data=work.data(RECORDS)
        )


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers` to `True`")
def test_an_adapter_of_peft_with_a_resized_embedding_goes_on(work):
    base, adapter = families.make_model(work.path("model"), "llama"), work.path("lora")
    model = families.load(base)
    model.resize_token_embeddings(model.config.vocab_size + 3, mean_resizing=False)
    config = LoraConfig(r=3, modules_to_save=EMBEDDINGS.split(","))
    model = get_peft_model(model, config)
    with torch.no_grad():
        for weight in model.parameters():
            weight += weight.requires_grad * 0.1 * torch.randn_like(weight)
    model.save_pretrained(adapter)
    plan = work.compile(adapter, seq_len=64)
    training = work.train(plan, RECORDS, global_batch=4, lr=0)
    families.assert_step_matches(training, model, "lm", RECORDS)


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        ("gemma3", "lm", {"train_modules": EMBEDDINGS}),
        ("qwen2", "lm", {"untie_embeddings": True}),
        ("bert", "mlm", {"untie_embeddings": True}),
        ("bert", "mlm", {"train_modules": "word_embeddings"}),
    ],
)
def test_an_adapter_merges_to_the_model_that_peft_makes_of_it(
    work, family, task, options
):
    make = wrappers.make_wrapper if family == "gemma3" else families.make_model
    base = make(work.path("model"), family, task)
    records = families.make_data(task)
    plan = work.compile(base, seq_len=64, task=task, lora_rank=2, **options)
    adapter, merged = work.train(plan, records, lr=1e-2).out, work.path("merged")
    plan = work.compile(adapter, seq_len=64, task=task)
    ours = work.evaluate(plan, records)[0]["loss"]
    run("sprun", "export", plan, merge_lora=True, out=merged)
    for model in (
        adapters.load_adapter(adapter, base, task),
        families.load(merged, task),
    ):
        theirs = families.compute_loss(model, task, records).item()
        assert ours == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [{}, {"mesh": "sp=2,tp=2", "recompute": "layer", "mlp_tile": 8, "overlap": 2}],
)
def test_dropout_is_the_same_on_any_mesh(work, monkeypatch, options):
    base, records = families.make_model(work.path("model"), "llama"), RECORDS[:1]
    plan = work.compile(base, seq_len=40, lora_rank=4, lora_dropout=0.3, **options)
    adapter = adapters.randomise(work.train(plan, records, lr=0).out)
    assert read_config(adapter)["lora_dropout"] == 0.3
    model = adapters.load_adapter(adapter, base, "lm")
    assert work.evaluate(plan, records, weights=adapter)[0]["loss"] == pytest.approx(
        reference.mean_loss(model, records), rel=1e-5
    )
    use_sprun_masks(monkeypatch, seed=0, numbers=count_llama_adapters())
    training = work.train(plan, records, weights=adapter)
    families.assert_step_matches(training, model.train(), "lm", records)
