"""A micro-batch's empty rows skip their GEMMs, and change no result."""

import pytest

from harness import families
from harness.models import TINY, make_records
from harness.savings import SAVINGS


@pytest.mark.parametrize(("family", "task"), families.CASES[:1] + families.CASES[-11:])
def test_every_family(work, family, task):
    model = families.make_model(work.path("model"), family, task)
    families.check(work, model, task, mesh="dp=1", micro_batch=7, global_batch=7)


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "dp=3", "zero": 3},
        {"mesh": "sp=2,tp=2"},
        {"mesh": "tp=2", "overlap": 4},
        {"mesh": "sp=2,tp=2", "zero": 2, "overlap": 1, **SAVINGS["all"]},
    ],
    ids=str,
)
def test_with_other_options(work, llama, options):
    records = make_records([60, 41])
    families.check(
        work, llama, records=records, micro_batch=3, global_batch=9, **options
    )


def test_a_norm_that_cannot_take_zeros(work):
    model = families.make_model(work.path("model"), "qwen3", rms_norm_eps=0.0)
    records = make_records([60])
    families.check(work, model, records=records, mesh="dp=1", micro_batch=4)


@pytest.mark.parametrize(
    ("rows", "filled", "computed"), [(4, 1, 1), (4, 3, 3), (4, 4, 4), (7, 3, 4)]
)
def test_the_work_follows_the_rows_that_hold_data(work, llama, rows, filled, computed):
    records = make_records([32] * filled)
    alone, together = (
        work.train(
            work.compile(llama, micro_batch=n, loss_tile=1), records, global_batch=rows
        )
        for n in (1, rows)
    )
    heads = TINY["num_attention_heads"] + TINY["num_key_value_heads"]
    width = 2 * heads * TINY["head_dim"] + 3 * TINY["intermediate_size"]
    per_row = 6 * 32 * TINY["num_hidden_layers"] * TINY["hidden_size"] * width
    extra = together.metrics[0]["flops"] - alone.metrics[0]["flops"]
    assert extra == (computed - filled) * per_row
