"""ZeRO, recomputation, tiling and offload change the memory, and not the result."""

import pytest

from harness import adapters, families, reference
from harness.families import check, load, make_data, make_model
from harness.programs import run
from harness.savings import SAVINGS

RECORDS = make_data("lm")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("model"), "qwen2", num_hidden_layers=3)


@pytest.mark.parametrize("savings", SAVINGS)
@pytest.mark.parametrize("zero", range(4))
def test_loss_and_every_gradient(work, model, zero, savings):
    training = check(work, model, mesh="dp=2,sp=2,tp=2", zero=zero, **SAVINGS[savings])
    reference.assert_tensors_close(
        load(training.out).state_dict(), load(model).state_dict(), 0
    )


@pytest.mark.parametrize(
    ("family", "task", "zero", "mesh"),
    [
        ("llama", "lm", 3, "dp=2,tp=4"),
        ("llama", "dpo", 1, "dp=2,tp=2"),
        ("qwen3", "dpo", 3, "sp=2"),
        ("ministral", "reward", 2, "sp=2,tp=2"),
        ("gpt2", "lm", 3, "sp=2,tp=2"),
        ("gpt2", "reward", 1, "dp=4"),
        ("bert", "mlm", 3, "dp=2,tp=2"),
        ("bert", "classify", 2, "sp=4"),
    ],
)
def test_other_families_and_tasks(work, family, task, zero, mesh):
    folder = make_model(work.path("model"), family, task)
    check(work, folder, task, mesh=mesh, zero=zero, **SAVINGS["all"])


@pytest.mark.parametrize(
    ("family", "task", "zero"),
    [("llama", "dpo", 3), ("gpt2", "lm", 3), ("bert", "classify", 2)],
)
def test_lora(work, family, task, zero):
    base = make_model(work.path("model"), family, task)
    adapters.check(
        work, base, task, mesh="sp=2,tp=2", lora_rank=3, zero=zero, **SAVINGS["all"]
    )


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_every_stage_takes_the_same_steps(work, model, dtype):
    node = {"zero_within_node": True, "devices_per_node": 2}
    stages = [
        {},
        *({"zero": n} for n in (1, 2, 3)),
        {"zero": 1, **node},
        {"zero": 3, **node},
    ]
    job = {"steps": 3, "lr": 1e-2, "weight_decay": 0.1, "clip": 0.5, "global_batch": 8}
    first, *others = (
        work.train(
            work.compile(model, dtype=dtype, mesh="dp=4", **options), RECORDS * 2, **job
        )
        for options in stages
    )
    tolerance = reference.TOLERANCE[dtype]
    for other in others:
        for key in ("loss", "grad_norm"):
            expected = [line[key] for line in first.metrics]
            assert [line[key] for line in other.metrics] == pytest.approx(
                expected, rel=tolerance
            )
        reference.assert_tensors_close(other.weights, first.weights, tolerance)


def test_state_is_cut_only_within_a_node(work, model):
    plan = work.compile(
        model, mesh="dp=4,sp=2", zero=3, zero_within_node=True, devices_per_node=4
    )
    listing = run("sprun", "inspect", plan).stdout
    assert "all_gather over dp,sp\n" in listing
    assert "all_reduce over node\n" in listing
    assert "all_gather over node" not in listing


@pytest.mark.parametrize(
    ("family", "task", "config"),
    [
        ("llama", "lm", {"attention_dropout": 0.1}),
        ("gpt2", "lm", {"attn_pdrop": 0.1, "resid_pdrop": 0.1}),
        ("bert", "mlm", {"hidden_dropout_prob": 0.1}),
    ],
)
@pytest.mark.parametrize("mesh", ["dp=1", "sp=2,tp=2"])
def test_recomputation_changes_no_bit(work, family, task, config, mesh):
    folder = make_model(work.path("model"), family, task, num_hidden_layers=3, **config)
    job = {"seq_len": 64, "dtype": "bf16", "task": task, "mesh": mesh}
    layer = {"recompute": "layer"}
    first, *others = (
        work.train(work.compile(folder, **job, **options), make_data(task), lr=1e-2)
        for options in (
            {"recompute": "none"},
            {"recompute": "cheap"},
            layer,
            {**layer, "keep_attention": 2, "offload": True},
        )
    )
    for other in others:
        reference.assert_tensors_close(other.gradients, first.gradients, 0)
        reference.assert_tensors_close(other.weights, first.weights, 0)


def test_evaluation_gathers_and_tiles_too(work, model):
    plan = work.compile(
        model, seq_len=64, mesh="dp=2,sp=2", zero=3, micro_batch=2, **SAVINGS["all"]
    )
    expected = families.compute_loss(load(model), "lm", RECORDS).item()
    assert work.evaluate(plan, RECORDS)[0]["loss"] == pytest.approx(expected, rel=1e-4)
