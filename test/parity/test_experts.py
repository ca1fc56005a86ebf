"""Qwen3-MoE, Mixtral, GLM-4.5 and gpt-oss, against transformers."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from harness import adapters, families, reference
from harness.dropout import use_sprun_masks
from harness.experts import CONFIGS, EXPERTS, make_model
from harness.families import check, edit_config, load, make_data
from harness.models import make_records
from harness.programs import refused, run
from harness.resuming import LENGTHS, Run

MESHES = {
    "one": {"mesh": "dp=1"},
    "ep4": {"mesh": "sp=4", "ep": 4},
    "all": {"mesh": "dp=2,sp=2,tp=2", "ep": 2, "zero": 3},
}
QUICK = [
    ("qwen3_moe", "lm", "one"),
    ("qwen3_moe", "dpo", "all"),
    ("mixtral", "lm", "ep4"),
    ("glm4_moe", "lm", "all"),
    ("glm4_moe", "dpo", "one"),
    ("gpt_oss", "lm", "all"),
    ("gpt_oss", "dpo", "ep4"),
    ("qwen3_vl_moe", "lm", "one"),
]
CASES = [
    pytest.param(*case, marks=[] if case in QUICK else pytest.mark.long)
    for family in CONFIGS
    for task in ("lm", "dpo")
    for case in ((family, task, mesh) for mesh in MESHES)
]
RECORDS = make_data("lm")


@pytest.mark.parametrize(("family", "task", "mesh"), CASES)
def test_loss_and_every_gradient(work, family, task, mesh):
    check(work, make_model(work.path("model"), family, task), task, **MESHES[mesh])


@pytest.mark.parametrize("family", ["qwen3_moe", "mixtral", "gpt_oss"])
def test_a_reward_model(work, family):
    folder = make_model(work.path("model"), family, "reward")
    training = check(work, folder, "reward", mesh="sp=2", ep=2)
    exported, source = load(training.out, "reward"), load(folder, "reward")
    assert exported.config.architectures == source.config.architectures


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        (
            "qwen3_moe",
            {
                "norm_topk_prob": False,
                "num_hidden_layers": 4,
                "decoder_sparse_step": 2,
                "mlp_only_layers": [3],
                "use_sliding_window": True,
                "sliding_window": 9,
                "tie_word_embeddings": True,
            },
        ),
        ("glm4_moe", {"norm_topk_prob": False, "first_k_dense_replace": 0}),
        ("mixtral", {"num_experts_per_tok": EXPERTS}),
    ],
    ids=["qwen3_moe", "glm4_moe", "mixtral"],
)
def test_a_familys_other_settings(work, family, keys):
    check(work, make_model(work.path("model"), family, **keys), mesh="tp=2")


@pytest.mark.parametrize(
    ("family", "among"),
    [("qwen3_moe", [4, 5]), ("gpt_oss", [0, 3, 7]), ("glm4_moe", [6, 7])],
    ids=["all to one rank", "empty experts", "all to the last rank"],
)
def test_uneven_routing(work, family, among):
    folder = make_model(work.path("model"), family, among=among, num_experts_per_tok=2)
    training = check(work, folder, **MESHES["ep4"])
    gradient = training.gradients["model.layers.1.mlp.experts.down_proj"]
    assert [index for index, own in enumerate(gradient) if own.any()] == among


@pytest.mark.parametrize("family", ["glm4_moe", "gpt_oss"])
def test_rows_that_are_nearly_all_padding(work, family):
    folder = make_model(work.path("model"), family)
    check(work, folder, records=make_records([3]), micro_batch=2, **MESHES["ep4"])


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "sp=3", "seq_len": 66},
        {"mesh": "sp=2", "overlap": 2, "micro_batch": 2, "recompute": "layer"},
        {"mesh": "sp=2,tp=2", "overlap": 2, "recompute": "cheap", "zero": 2},
    ],
    ids=["padded heads", "groups of rows' heads", "groups that share a KV head"],
)
def test_sinks_follow_their_heads(work, options):
    folder = make_model(
        work.path("model"),
        "gpt_oss",
        num_attention_heads=8,
        num_key_value_heads=4 if "micro_batch" in options else 2,
    )
    check(work, folder, **options)


def test_sinks_with_dropout(work, monkeypatch):
    folder = make_model(work.path("model"), "gpt_oss", attention_dropout=0.25)
    plan, records = work.compile(folder, seq_len=48, mesh="sp=2"), make_records([45])
    summary, _ = work.evaluate(plan, records)
    expected = reference.mean_loss(load(folder), records)
    assert summary["loss"] == pytest.approx(expected, rel=1e-4)
    training = work.train(plan, records, seed=7)
    use_sprun_masks(monkeypatch, seed=7)
    families.assert_step_matches(training, load(folder).train(), "lm", records)


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
def test_lora_adapts_attention_alone(work, family):
    base = make_model(work.path("model"), family)
    plan, adapter = adapters.check(work, base, "lm", mesh="sp=2", ep=2, lora_rank=3)
    assert all("self_attn" in name for name in load_file(adapter / adapters.WEIGHTS))
    merged = work.train(plan, RECORDS, weights=adapter, lr=0, merge_lora=True)
    expected = adapters.load_adapter(adapter, base, "lm").merge_and_unload()
    actual = load(merged.out)
    reference.assert_tensors_close(actual.state_dict(), expected.state_dict(), 1e-6)


@pytest.mark.parametrize("family", CONFIGS)
def test_a_missing_key_takes_the_default_of_its_family(work, family):
    config, report = work.path("config.json"), work.path("report.json")
    # GLM's default head, of 42, has no even half.
    keys = {"head_dim": 128} if family == "glm4_moe" else {}
    config.write_text(json.dumps({"model_type": family, **keys}))
    run("spcc", config, seq_len=64, report=report)
    with torch.device("meta"):
        defaults = transformers.AutoConfig.for_model(family, **keys)
        model = families.choose_class("lm", "vl" in family).from_config(defaults)
    expected = sum(w.numel() for n, w in model.named_parameters() if "visual" not in n)
    assert json.loads(report.read_text())["parameters"] == expected


@pytest.mark.parametrize("family", ["qwen3_moe", "mixtral", "glm4_moe", "gpt_oss"])
def test_a_config_with_only_its_sizes(work, family):
    """The defaults that no shape shows, and the export of random weights."""
    keys = {
        "model_type": family,
        "vocab_size": 67,
        "hidden_size": 32,
        "intermediate_size": 24,
        "moe_intermediate_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_experts_per_tok": 2,
        "initializer_range": 0.2,
    }
    config = work.path("config.json")
    config.write_text(json.dumps(keys))
    plan = work.compile(config, seq_len=64)
    training = work.train(plan, RECORDS, init="random", global_batch=4, lr=0)
    families.assert_step_matches(training, load(training.out), "lm", RECORDS)


def test_a_plan_does_not_grow_with_its_experts(work):
    def measure(count):
        config = work.path("config.json")
        keys = {"model_type": "qwen3_moe", "num_hidden_layers": 2, "num_experts": count}
        config.write_text(json.dumps(keys))
        return work.compile(config, mesh="sp=4", ep=4).stat().st_size

    assert measure(512) < 1.05 * measure(128)


def test_two_runs_give_the_same_bits_and_so_does_one_that_is_resumed(work):
    folder = make_model(work.path("model"), "gpt_oss")
    plan = work.compile(folder, seq_len=48, dtype="bf16", **MESHES["ep4"])
    job = Run(work, plan, make_data("lm", LENGTHS), steps=3)
    job.train()
    expected = job.result
    job.anew().train()
    assert job.result == expected
    job.anew().train(stop_after=1)
    job.train(resume=True)
    assert job.result == expected


def test_each_step_on_another_ep(work):
    folder = make_model(work.path("model"), "glm4_moe")
    plans = [
        work.compile(folder, seq_len=48, **options)
        for options in [
            MESHES["ep4"],
            {},
            {"mesh": "sp=4", "ep": 2, "zero": 3},
            {"mesh": "sp=2,tp=2", "ep": 2, "zero": 1},
        ]
    ]
    job = Run(work, plans[0], make_data("lm", LENGTHS), steps=len(plans))
    job.train()
    expected, weights = job.losses, load_file(job.out / "model.safetensors")
    job.anew()
    for step, plan in enumerate(plans, 1):
        job.train(plan, resume=True, stop_after=step)
    assert job.losses == pytest.approx(expected, rel=1e-4)
    bias = "model.layers.1.mlp.gate.e_score_correction_bias"
    assert torch.equal(weights[bias], load_file(folder / "model.safetensors")[bias])


def test_a_reference_with_another_router_bias_is_refused(work):
    folder, other = (make_model(work.path("model"), "glm4_moe") for _ in range(2))
    weights = load_file(other / "model.safetensors")
    weights["model.layers.2.mlp.gate.e_score_correction_bias"][5] += 1
    save_file(weights, other / "model.safetensors")
    plan = work.compile(folder, seq_len=64, task="dpo")
    data = work.data(make_data("dpo"))
    message = refused("sprun", "eval", plan, data=data, reference_weights=other)
    assert "2.mlp.gate.e_score_correction_bias differs from the model's" in message


def test_glm_names_remote_code_that_transformers_has_taken_in(work):
    folder = make_model(work.path("model"), "glm4_moe")
    remote = {"AutoModelForCausalLM": "modeling_glm4_moe.Glm4MoeForCausalLM"}
    plan = work.compile(edit_config(folder, auto_map=remote), seq_len=64)
    out = work.train(plan, RECORDS, lr=0).out
    assert "auto_map" not in json.loads((out / "config.json").read_text())


def test_a_config_that_asks_for_the_routers_loss_gets_a_warning(work):
    folder = make_model(work.path("model"), "mixtral", output_router_logits=True)
    options = {"seq_len": 64, "plan": work.path("job.plan")}
    assert "Give --router-loss" in run("spcc", folder, **options).stderr
    assert "warning" not in run("spcc", folder, router_loss=0, **options).stderr
