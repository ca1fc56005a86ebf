"""--offload-optimizer changes no bit."""

import pytest

from harness import families
from harness.models import make_llama


def assert_same_run(first, second):
    for key in ("loss", "grad_norm"):
        values = [[step[key] for step in run.metrics] for run in (first, second)]
        assert values[0] == values[1] != []
    assert first.weights.keys() == second.weights.keys()
    assert all(x.equal(second.weights[name]) for name, x in first.weights.items())


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("lm", {"dtype": "bf16", "recompute": "layer", "offload": True}),
        ("lm", {"dtype": "f32", "mesh": "dp=2", "zero": 1}),
        ("lm", {"dtype": "bf16", "mesh": "sp=2,tp=2", "zero": 2, "overlap": 2}),
        ("lm", {"dtype": "f32", "mesh": "tp=2"}),
        ("dpo", {"dtype": "bf16", "mesh": "sp=2", "zero": 3}),
    ],
)
def test_training_is_the_same(work, llama, task, options):
    records = families.make_data(task)
    plain, offloaded = (
        work.train(
            work.compile(llama, seq_len=64, task=task, **options, **more),
            records,
            steps=3,
            lr=1e-2,
            eval_data=work.data(records),
            eval_every=1,
        )
        for more in ({}, {"offload_optimizer": True})
    )
    assert_same_run(plain, offloaded)


def test_a_large_matrix_passes_in_pieces_and_a_run_resumes_either_way(work):
    model = make_llama(work.path("model"), vocab_size=420_000, tie_word_embeddings=True)
    records = [{"input_ids": [419_999, 5, 419_900, 200_000]}]
    plain = work.compile(model, seq_len=4, dtype="bf16")
    offloaded = work.compile(model, seq_len=4, dtype="bf16", offload_optimizer=True)
    options = {"steps": 3, "lr": 1e-2}
    whole = work.train(plain, records, **options)
    parts = work.train(offloaded, records, stop_after=1, **options)
    for plan, more in ((plain, {"stop_after": 2}), (offloaded, {})):
        work.resume(parts, plan, records, **options, **more)
    assert_same_run(whole, parts)
