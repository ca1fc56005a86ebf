"""--ep on every kind of mesh and with every saving, the routers' loss, and the load."""

import pytest
import torch
from safetensors.torch import load_file
from transformers.models.mixtral.modeling_mixtral import load_balancing_loss_func

from harness import adapters, reference
from harness.experts import CHOSEN, EXPERTS, make_model
from harness.families import check, load, make_data
from harness.models import make_records
from harness.programs import ROOT, run

RECORDS = make_data("lm")
GRAPH = ROOT / "docs/examples/graph/experts.mlir"


def long(options):
    return pytest.param(options, marks=pytest.mark.long)


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "sp=4", "ep": 2, "zero": 1, "overlap": 2, "expert_tile": 12},
        {"mesh": "dp=4", "ep": 2, "zero": 2, "recompute": "cheap"},
        {"mesh": "dp=2,sp=2", "ep": 4, "zero": 3, "micro_batch": 2, "expert_tile": 40},
        {"mesh": "dp=2,tp=2", "ep": 2, "recompute": "layer", "offload": True},
        {"mesh": "sp=2,tp=2", "ep": 2, "overlap": 4, "mlp_tile": 8, "expert_tile": 1},
        {"mesh": "dp=2", "ep": 2, "zero": 1, "offload_optimizer": True, "overlap": 1},
        {"mesh": "dp=1", "micro_batch": 4, "expert_tile": 100},
        long({"mesh": "sp=4,tp=2", "ep": 2, "zero": 3, "overlap": 2, "micro_batch": 2}),
        long({"mesh": "dp=4,sp=2", "ep": 4, "zero": 3, "recompute": "layer"}),
        long({"mesh": "dp=2,sp=3", "ep": 2, "zero": 2, "seq_len": 66}),
        long(
            {
                "mesh": "dp=4",
                "ep": 2,
                "zero": 3,
                "zero_within_node": True,
                "devices_per_node": 2,
            }
        ),
    ],
    ids=str,
)
@pytest.mark.parametrize("family", ["gpt_oss", long("glm4_moe")])
def test_any_mesh_and_any_saving(work, family, options):
    check(work, make_model(work.path("model"), family), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "dp=2,sp=2", "ep": 2, "zero": 1, "overlap": 1},
        {"mesh": "dp=2,tp=2", "ep": 2, "zero": 3, "offload_optimizer": True},
    ],
    ids=str,
)
def test_three_steps_give_the_weights_of_one_rank(work, options):
    folder = make_model(work.path("model"), "qwen3_moe")
    settings = {"global_batch": 4, "epochs": 3, "lr": 1e-3}
    expected, actual = (
        work.train(work.compile(folder, seq_len=64, **each), RECORDS, **settings)
        for each in ({}, options)
    )
    assert len(actual.metrics) == 3
    reference.assert_tensors_close(actual.weights, expected.weights, 1e-4)


def list_router_logits(model, records):
    """For each layer, those of all the records' tokens."""
    outputs = [
        model(torch.tensor([record["input_ids"]]), output_router_logits=True)
        for record in records
    ]
    layers = zip(*(output.router_logits for output in outputs), strict=True)
    return tuple(map(torch.cat, layers))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("mixtral", {}),
        ("qwen3_moe", {"mesh": "dp=2,sp=2", "ep": 4, "zero": 3, "recompute": "layer"}),
        ("gpt_oss", {"mesh": "sp=2,tp=2", "ep": 2, "micro_batch": 2, "overlap": 2}),
    ],
    ids=["one rank", "ep", "tp"],
)
def test_the_routers_loss_is_that_of_transformers_on_each_row(work, family, options):
    folder, factor = make_model(work.path("model"), family), 0.7
    # They can share rows of 64 in one way alone, and the fourth row is empty.
    records = make_records([60, 50, 40, 20], ignored=0.3)
    rows = [records[:1], records[1:2], records[2:]]
    plan = work.compile(folder, seq_len=64, router_loss=factor, **options)
    training = work.train(plan, records, global_batch=4, lr=0)

    model = load(folder)
    loss = reference.backward(model, records)
    balance = sum(
        load_balancing_loss_func(list_router_logits(model, row), EXPERTS, CHOSEN)
        * reference.count_labels(row)
        for row in rows
    ) / reference.count_labels(records)
    (factor * balance).backward()
    (step,) = training.metrics
    assert step["loss"] == pytest.approx(loss, rel=1e-4)
    assert step["router_loss"] == pytest.approx(balance.item(), rel=1e-4)
    expected = {name: weight.grad for name, weight in model.named_parameters()}
    reference.assert_tensors_close(training.gradients, expected, 1e-4)
    summary, _ = work.evaluate(plan, records)
    assert summary["router_loss"] == pytest.approx(balance.item(), rel=1e-4)


def test_the_routers_loss_of_preferences_is_the_same_on_any_mesh(work):
    folder = make_model(work.path("model"), "mixtral", "dpo")
    alone, sharded = (
        work.train(
            work.compile(folder, seq_len=64, task="dpo", router_loss=1, **options),
            make_data("dpo"),
            global_batch=4,
            lr=0,
        )
        for options in ({}, {"mesh": "dp=2,sp=2", "ep": 2})
    )
    # Even routing gives k, and the weights of the rows add up to 1.
    assert CHOSEN < alone.metrics[0]["router_loss"] < 2 * CHOSEN
    for key in ("router_loss", "busiest_expert"):
        assert sharded.metrics[0][key] == pytest.approx(alone.metrics[0][key], rel=1e-4)
    reference.assert_tensors_close(sharded.gradients, alone.gradients, 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"ep": 1},
        {"mesh": "sp=4", "ep": 4},
        {"mesh": "dp=2,tp=2", "ep": 2, "recompute": "layer", "lora_rank": 2},
    ],
    ids=str,
)
def test_the_load_counts_each_token_of_a_step_once(work, options):
    folder = make_model(work.path("model"), "qwen3_moe")
    plan = work.compile(folder, seq_len=64, **options)
    steps = work.train(plan, RECORDS, global_batch=4, epochs=2, lr=0).metrics
    counts = torch.stack(
        [
            logits.topk(CHOSEN).indices.flatten().bincount(minlength=EXPERTS)
            for logits in list_router_logits(load(folder), RECORDS)
        ]
    ).double()
    by_rank = counts.unflatten(1, (options["ep"], -1)).sum(2)
    assert len(steps) == 2
    for step in steps:
        assert step["busiest_expert"] == pytest.approx(counts.max() / counts.mean())
        assert step["busiest_rank"] == pytest.approx(by_rank.max() / by_rank.mean())


def list_adapted(adapter):
    names = load_file(adapter / adapters.WEIGHTS)
    return {name.split(".", 5)[5].partition(".lora_")[0] for name in names}


def test_lora_reaches_shared_experts_and_dense_mlps_only_if_asked(work):
    base = make_model(work.path("model"), "glm4_moe")
    options = {"mesh": "sp=4", "ep": 2, "zero": 3, "lora_rank": 2}
    attention = {f"self_attn.{name}_proj" for name in "qkvo"}
    assert list_adapted(adapters.check(work, base, "lm", **options)[1]) == attention
    _, adapter = adapters.check(work, base, "lm", lora_targets="all-linear", **options)
    assert list_adapted(adapter) == attention | {
        f"{module}.{name}_proj"
        for module in ("mlp", "mlp.shared_experts")
        for name in ("gate", "up", "down")
    }


def test_qlora_says_that_it_leaves_the_experts(work):
    base = make_model(work.path("model"), "qwen3_moe")
    options = {"seq_len": 64, "lora_rank": 2, "quantize_base": "nf4"}
    result = run("spcc", base, plan=work.path("job.plan"), **options)
    assert "leaves the experts and their routers" in result.stderr
    alone, sharded = (
        work.train(work.compile(base, **options, **each), RECORDS, global_batch=4)
        for each in ({}, {"mesh": "sp=4", "ep": 2, "zero": 3})
    )
    reference.assert_tensors_close(sharded.gradients, alone.gradients, 1e-4)


def test_the_manuals_graph_on_a_part_of_each_axis(work):
    """The 6 ranks are 3 of sp and 2 of dp."""
    alone = work.compile(GRAPH, seq_len=48)
    plan = work.compile(GRAPH, seq_len=48, mesh="dp=4,sp=3", ep=6, zero=3)
    assert "passed" in run("sprun", "selftest", plan, reference=alone).stdout
