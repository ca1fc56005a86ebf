"""Two streams of collectives, gradients sent in bf16, and layers kept gathered."""

import pytest
import torch
from safetensors.torch import load_file

from harness import adapters, families, nf4, reference
from harness.models import make_records
from harness.resuming import LENGTHS, Run
from harness.savings import LLAMA_8B, report_on
from harness.serving import start

BF16 = {"send_gradients": "bf16"}
HYBRID = {"mesh": "dp=4", "zero_within_node": True, "devices_per_node": 2}
SHALLOW = {**LLAMA_8B, "num_hidden_layers": 4}


def take_step(work, model, **options):
    """In f32, so that the wire's rounding is the only one."""
    plan = work.compile(model, 64, **options)
    return work.train(plan, families.make_data("lm"), global_batch=4, lr=0).gradients


def assert_only_matrices_are_rounded(gradients, folder):
    model = reference.load(folder)
    reference.backward(model, families.make_data("lm"))
    expected = {name: weight.grad for name, weight in model.named_parameters()}
    for name, error in reference.measure_errors(gradients, expected).items():
        # One rounding to bf16 errs by up to 2^-8, and by 2^-9.3 as a mean.
        least, most = (2**-11, 2**-8) if expected[name].ndim > 1 else (0, 1e-4)
        assert least <= error <= most, name


@pytest.mark.parametrize(
    "job",
    [
        {"mesh": "dp=2,sp=3", "seq_len": 66, "zero": 0, "overlap": 1},
        {"mesh": "dp=2", "zero": 2},
        {"mesh": "sp=2,tp=2", "zero": 3, "overlap": 2, "keep_gathered": 2},
        {**HYBRID, "zero": 1, "overlap": 1},
    ],
    ids=str,
)
def test_gradients_in_bf16_are_pytorchs_but_for_their_rounding(work, llama, job):
    plan = work.compile(llama, **{"seq_len": 64, **job}, **BF16)
    training = work.train(plan, families.make_data("lm"), global_batch=4, lr=0)
    assert_only_matrices_are_rounded(training.gradients, llama)


def test_the_terms_are_summed_in_f32(work, llama):
    """An all-reduce rounds the sum that a reduce-scatter keeps whole."""
    whole = take_step(work, llama, mesh="dp=4", zero=1, **BF16)
    rounded = take_step(work, llama, mesh="dp=4", zero=0, **BF16)
    for name in (name for name in whole if whole[name].ndim > 1):
        assert not torch.equal(rounded[name], whole[name]), name
        assert torch.equal(rounded[name], whole[name].bfloat16().float()), name


def test_every_rank_has_the_same_bits_with_any_overlap(work, llama):
    """A checkpoint has one replica's state, so any other's would be lost."""
    job = {"mesh": "dp=2", "dtype": "bf16", **BF16}
    plain, spread = (work.compile(llama, overlap=n, **job) for n in (0, 1))
    run = Run(work, plain, make_records(LENGTHS * 2), global_batch=6, steps=3)
    run.train()
    expected = run.result
    run.anew().train(spread, stop_after=2)
    run.train(spread, resume=True)
    assert run.result == expected


def test_a_step_of_several_calls_sends_its_gradients_once(work, llama):
    plan = work.compile(llama, 64, zero=1, overlap=1, **HYBRID, **BF16)
    records, gradients = families.make_data("lm"), work.path("gradients")
    with start(plan, save_grads=gradients, share_prefixes=False) as engine:
        engine.forward_backward(records[:2])
        engine.forward_backward(records[2:])
        engine.optim_step()
    assert_only_matrices_are_rounded(load_file(gradients), llama)


@pytest.mark.parametrize(("task", "kept"), [("lm", 1), ("dpo", 2)])
def test_layers_kept_gathered(work, task, kept):
    model = families.make_model(work.path("model"), "llama", task)
    job = {"mesh": "dp=2", "zero": 3, "overlap": 1, "recompute": "layer"}
    families.check(work, model, task, keep_gathered=kept, **job)


def test_quantised_layers_kept_gathered(work, llama):
    job = {"mesh": "sp=2", "zero": 3, "keep_gathered": 2, "quantize_base": "nf4"}
    adapters.check(work, llama, "lm", prepare=nf4.quantise, lora_rank=4, **job)


def test_a_checkpoint_moves_between_counts_of_kept_layers(work, llama):
    job = {"mesh": "dp=2", "zero": 3, "dtype": "bf16", "overlap": 1}
    none, some, every = (
        work.compile(llama, keep_gathered=n, **job) for n in (0, 2, 99)
    )
    # Without clipping, the order in which the norm is summed does not matter.
    options = {"global_batch": 4, "steps": 3, "clip": 0}
    run = Run(work, none, make_records(LENGTHS * 2), **options)
    run.train()
    expected = run.losses, run.result[1]
    run.anew().train(some, stop_after=1)
    run.train(every, resume=True, stop_after=2)
    run.train(none, resume=True)
    assert (run.losses, run.result[1]) == expected


def seconds_of(report):
    return report["prediction"]["step_seconds"]


def need_of(report):
    return report["memory"]["device_bytes"] + report["memory"]["reserve_bytes"]


def test_as_many_layers_are_kept_as_fit(work):
    job = {"mesh": "dp=8", "seq_len": 1024, "zero": 3, "global_batch": 32}
    job |= {"target": "sm_90", "recompute": "none"}
    none, three = (report_on(work, SHALLOW, keep_gathered=n, **job) for n in (0, 3))
    assert seconds_of(three) < 0.98 * seconds_of(none)
    chosen = report_on(work, SHALLOW, memory=need_of(three), **job)
    assert chosen["options"]["keep_gathered"] == 3
    assert chosen["prediction"] == three["prediction"]
    fewer = report_on(work, SHALLOW, memory=need_of(three) - 1, **job)
    assert fewer["options"]["keep_gathered"] == 2
    assert report_on(work, SHALLOW, **job)["options"]["keep_gathered"] == 0


def test_no_layer_is_kept_where_that_gains_nothing(work):
    job = {"mesh": "dp=8", "seq_len": 262144, "zero": 3, "device": "h200"}
    assert report_on(work, SHALLOW, **job)["options"]["keep_gathered"] == 0


def test_a_sum_between_nodes_hides_behind_those_within_one(work):
    job = {"seq_len": 16384, "device": "h100"}
    model = {**LLAMA_8B, "num_hidden_layers": 8, "vocab_size": 32000}
    one = report_on(work, model, mesh="tp=8", **job)
    two, plain = (
        report_on(work, model, mesh="dp=2,tp=8", **job, **more)
        for more in ({}, {"overlap": 0})
    )
    alone = seconds_of(plain) - one["prediction_without_overlap"]["step_seconds"]
    assert seconds_of(two) - seconds_of(one) < alone / 3
