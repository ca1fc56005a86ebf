"""--dtype fp8, as the CPU rehearses it."""

import pytest

from harness import adapters, experts, families, fp8, reference
from harness.models import make_records
from harness.programs import refused, run
from harness.resuming import LENGTHS, Run

LEAN = {"recompute": "layer", "mlp_tile": 18, "zero": 3}


@pytest.mark.parametrize("limit", [None, "avx2", "sse2"])
def test_one_layer_rounds_as_the_manual_says(work, limit, monkeypatch):
    if limit:
        monkeypatch.setenv("SPRUN_CPU_ISA", limit)
    fp8.check_one_layer(work)


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        ("llama", "lm", {"mesh": "dp=1", "recompute": "none", "micro_batch": 2}),
        ("llama", "lm", {"overlap": 2, **LEAN}),
        ("qwen2", "lm", {"mesh": "tp=2", "micro_batch": 2, "recompute": "cheap"}),
        ("qwen3", "dpo", {"mesh": "dp=2,sp=2", "zero": 2, "overlap": 2}),
        ("gemma2", "lm", {"mesh": "tp=2", "overlap": 2}),
    ],
    ids=str,
)
def test_loss_and_every_gradient(work, family, task, options):
    folder = fp8.make_model(work.path("model"), family, task)
    families.check(work, folder, task, dtype="fp8", **options)


def test_lora_on_a_base_in_fp8(work):
    base = fp8.make_model(work.path("model"))
    adapters.check(work, base, "lm", "fp8", lora_rank=4, mesh="tp=2")


def test_a_records_loss_does_not_depend_on_its_neighbours(work):
    base = fp8.make_model(work.path("model"))
    plan, records = work.compile(base, seq_len=64, dtype="fp8"), make_records([30, 34])
    _, together = work.evaluate(plan, records)
    _, alone = work.evaluate(plan, records[:1])
    assert [score for score in together if score == alone[0]] == alone


def test_recomputation_changes_no_bit(work):
    base = fp8.make_model(work.path("model"), "qwen3")
    kept, *again = (
        work.train(
            work.compile(base, dtype="fp8", recompute=what), make_records([20, 12])
        ).gradients
        for what in ("none", "cheap", "layer")
    )
    for gradients in again:
        reference.assert_same_tensors(gradients, kept)


def test_a_resume_is_exact(work):
    base = fp8.make_model(work.path("model"))
    job = Run(work, work.compile(base, dtype="fp8"), make_records(LENGTHS), steps=4)
    job.train()
    whole = job.result
    job.anew().train(stop_after=2)
    job.train(resume=True)
    assert job.result == whole


def test_an_overflow_is_not_rounded_away(work):
    base = fp8.make_model(work.path("model"))
    model = reference.load(base)
    mlp = model.model.layers[0].mlp
    mlp.up_proj.weight.data *= 1e25
    mlp.gate_proj.weight.data *= 1e25
    model.save_pretrained(base)
    plan, data = work.compile(base, dtype="fp8"), work.data(make_records([20]))
    assert (
        "nan. Do the weights" in run("sprun", "eval", plan, data=data, status=1).stderr
    )


def test_what_stays_in_bf16_is_named(work):
    def compile_model(folder, **options):
        return run("spcc", folder, "-o", work.path("job.plan"), seq_len=32, **options)

    narrow = fp8.make_model(work.path("model"), intermediate_size=48)
    assert "warning" not in compile_model(narrow, dtype="fp8").stderr
    warned = compile_model(narrow, dtype="fp8", mesh="tp=2", memory="1GiB").stderr
    assert warned.count("layers.0.mlp: --dtype fp8 leaves 6 linear layers in bf16") == 1
    mixture = experts.make_model(work.path("model"), "mixtral", "lm", **fp8.WIDTHS)
    assert "leaves the experts in bf16" in compile_model(mixture, dtype="fp8").stderr


def test_what_cannot_be_in_fp8_is_refused(work, llama):
    job = [llama, "-o", work.path("job.plan"), "--seq-len", 32, "--dtype", "fp8"]
    assert "suits no linear layer" in refused("spcc", *job)
    assert "suits no linear layer" in refused("spcc", *job, mesh="auto", devices=2)
    assert "fp8 is for --target sm_90" in refused("spcc", *job, device="a100")
