"""Records with masks of their own, against attention under a dense mask."""

import pytest

from harness import masks, reference
from harness.models import make_records

PLAIN = make_records([40, 7, 2], seed=9, ignored=0.3)
MESHES = ["dp=1", "dp=2,sp=2,tp=2"]


def check(work, llama, records, mesh, kept=None, seq_len=204, **options):
    plan = work.compile(llama, seq_len=seq_len, mesh=mesh)
    training = work.train(plan, records, global_batch=2 * len(records), **options)
    reference.assert_first_step_matches(training, llama, kept or records)


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("length", [31, 197])
def test_every_family_among_plain_records(work, llama, length, mesh):
    whole = {**make_records([length], seed=8)[0], "causal": False}
    check(work, llama, [*masks.make_families(length), whole, *PLAIN], mesh)


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize(("causal", "width"), masks.FORMS)
def test_random_bounds_with_queries_that_see_nothing(work, llama, causal, width, mesh):
    records = [masks.make_random(n, causal, width, seed=n) for n in (131, 67, 19)]
    assert not any(masks.dense_mask(record).any(1).all() for record in records)
    check(work, llama, records + PLAIN, mesh)


def test_one_bound_for_each_token_needs_no_list(work, llama):
    (record,) = make_records([6])
    check(work, llama, [{**record, "startend_row_indices": [3, 3, 3, 6, 6, 6]}], "dp=1")


@pytest.mark.parametrize("rule", ["split", "truncate"])
def test_a_long_record_keeps_its_mask(work, llama, rule):
    def cut(record, start, end):
        bounds = record["startend_row_indices"][start:end]
        return {
            "input_ids": record["input_ids"][start:end],
            "causal": record["causal"],
            "startend_row_indices": [
                [min(max(x, start), end) - start for x in own] for own in bounds
            ],
        }

    records = masks.make_families(45)
    parts = [(0, 32), (32, 45)] if rule == "split" else [(0, 32)]
    kept = [cut(record, *part) for record in records for part in parts]
    check(work, llama, records, "sp=2", kept, seq_len=32, long_records=rule)
