"""Hiding communication changes no result, and halves the predicted waiting."""

import json

import pytest

from harness import families, reference
from harness.models import make_records
from harness.programs import refused
from harness.resuming import LENGTHS, Run
from harness.savings import LLAMA_8B, SAVINGS, report_on

WAITING = "exposed_communication_seconds"


@pytest.mark.parametrize(("family", "task"), families.CASES[:3] + families.CASES[-11:])
def test_every_family(work, family, task):
    model = families.make_model(work.path("model"), family, task)
    families.check(work, model, task, overlap=4)


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "tp=2", "micro_batch": 2, "overlap": 4},
        {"mesh": "sp=2", "micro_batch": 2, "overlap": 2},
        {"mesh": "sp=3,tp=2", "seq_len": 66, "overlap": 11},
        {"mesh": "dp=2,tp=2", "zero": 2, "overlap": 3, **SAVINGS["cheap"]},
        {"mesh": "sp=2,tp=2", "zero": 3, "overlap": 4, **SAVINGS["all"]},
    ],
    ids=str,
)
def test_with_other_options(work, llama, options):
    families.check(work, llama, **options)


def count_all_to_alls(work, model, **options):
    report = work.path("report.json")
    work.compile(model, report=report, **options)
    collectives = json.loads(report.read_text())["collectives"]
    return sum(c["count"] for c in collectives if c["kind"] == "all_to_all")


@pytest.mark.parametrize(
    ("heads", "kv_heads", "micro_batch", "all_to_alls"),
    [
        # With one row, Q, K and V come in 4 chunks of tokens.
        (8, 8, 1, 4 + 4 + 1 + 4),
        (8, 4, 1, 4 + 4 + 1 + 2),
        (8, 1, 1, 4 + 4 + 1 + 1),
        (8, 4, 2, 2 + 2 + 2 + 2),
        (8, 1, 2, 1 + 1 + 1 + 1),
        # Each rank has a padding head, or a KV head that the other has too.
        (7, 7, 2, 4 + 4 + 4 + 4),
        (12, 3, 1, 4 + 3 + 1 + 1),
    ],
)
def test_heads_travel_in_groups(work, heads, kv_heads, micro_batch, all_to_alls):
    shape = {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
    shape |= {"hidden_size": 6 * heads, "num_hidden_layers": 1}
    model = families.make_model(work.path("model"), "llama", **shape)
    options = {"mesh": "sp=2", "micro_batch": micro_batch, "overlap": 4}
    assert count_all_to_alls(work, model, **options) == all_to_alls
    families.check(work, model, **options)


@pytest.mark.parametrize("micro_batch", [1, 2])
def test_groups_of_heads_drop_the_same_weights(work, micro_batch):
    model = families.make_model(work.path("model"), "gpt2", attn_pdrop=0.3)
    job = {"seq_len": 64, "mesh": "sp=2", "micro_batch": micro_batch}
    plain, grouped = (
        work.train(work.compile(model, overlap=n, **job), families.make_data("lm"))
        for n in (0, 2)
    )
    tolerance = reference.TOLERANCE["f32"]
    reference.assert_tensors_close(grouped.gradients, plain.gradients, tolerance)


@pytest.mark.parametrize(
    "job",
    [
        {"mesh": "dp=2", "zero": 0},
        {"mesh": "dp=2", "zero": 1},
        {"mesh": "sp=2,tp=2", "zero": 1, "dtype": "bf16"},
        {"mesh": "dp=2", "zero": 2, "dtype": "bf16", "lora_rank": 2},
        {"mesh": "dp=4", "zero": 1, "zero_within_node": True, "devices_per_node": 2},
    ],
    ids=str,
)
def test_spreading_the_update_changes_no_bit(work, llama, job):
    """Steps have several passes, and are evaluated, saved and resumed between."""
    records = make_records(LENGTHS * 4)
    options = {"global_batch": 12, "steps": 4, "eval_every": 1}
    options["eval_data"] = work.data(records[:4])
    run = Run(work, work.compile(llama, overlap=0, **job), records, **options)
    run.train()
    expected = run.result
    spread = work.compile(llama, overlap=1, **job)
    run.anew().train(spread, stop_after=2)
    run.train(spread, resume=True)
    assert run.result == expected


def predict_waiting(work, global_batch, **job):
    config = work.path("job.json")
    config.write_text(json.dumps({"global_batch": global_batch}))
    job |= {"device": "h100", "recompute": "none", "config": config}
    return report_on(work, LLAMA_8B, **job)["prediction"][WAITING]


def test_only_one_pass_is_predicted_to_wait_for_the_gradients(work):
    job = {"mesh": "dp=32", "seq_len": 1024, "zero": 1, "devices_per_node": 1}
    one, four = (predict_waiting(work, 32 * passes, **job) for passes in (1, 4))
    assert four == pytest.approx(one, rel=0.1)


@pytest.mark.parametrize("zero", [0, 1])
def test_the_sums_cost_the_other_passes_nothing(work, zero):
    job = {"mesh": "dp=2,tp=8", "seq_len": 16384, "zero": zero}
    three, four = (predict_waiting(work, 2 * passes, **job) for passes in (3, 4))
    alone = predict_waiting(work, 1, mesh="tp=8", seq_len=16384)
    assert four - three == pytest.approx(alone, rel=0.01)


@pytest.mark.parametrize(
    "job",
    [
        *({"mesh": "sp=8", "seq_len": 131072, "zero": zero} for zero in (1, 2)),
        {"mesh": "dp=8", "seq_len": 8192, "zero": 1},
        {"mesh": "tp=8", "seq_len": 16384},
    ],
    ids=str,
)
def test_it_halves_the_predicted_waiting(work, job):
    hidden = report_on(work, LLAMA_8B, device="h100", **job)
    plain = report_on(work, LLAMA_8B, device="h100", overlap=0, **job)
    assert hidden["prediction_without_overlap"] == plain["prediction"]
    assert hidden["prediction"][WAITING] <= plain["prediction"][WAITING] / 2
    assert hidden["prediction"]["step_seconds"] < plain["prediction"]["step_seconds"]
    sent = [sum(c["bytes"] for c in r["collectives"]) for r in (hidden, plain)]
    assert sent[0] == sent[1]


def test_hiding_is_not_free_and_is_left_out_where_it_does_not_pay(work):
    """These all-to-alls are short beside the GEMMs that would hide them."""
    job = {"mesh": "sp=8", "seq_len": 32768, "zero": 3, "target": "sm_90"}
    plain = report_on(work, LLAMA_8B, **job)
    hidden = report_on(work, LLAMA_8B, overlap=1, **job)["prediction"]
    assert plain["options"]["overlap"] == 0
    assert hidden[WAITING] < plain["prediction"][WAITING] / 2
    assert hidden["step_seconds"] >= plain["prediction"]["step_seconds"]


def test_it_gives_way_to_the_budget(work):
    job = {"mesh": "tp=8", "seq_len": 16384, "recompute": "layer"}
    job["target"] = "sm_90"
    hidden = report_on(work, LLAMA_8B, **job)["memory"]
    budget = hidden["device_bytes"] + hidden["reserve_bytes"] - 1
    assert report_on(work, LLAMA_8B, memory=budget, **job)["options"]["overlap"] == 0


def test_too_many_chunks(work, llama):
    message = refused("spcc", llama, "-o", work.path("plan"), seq_len=8, overlap=65)
    assert "--overlap must be at most 64" in message
