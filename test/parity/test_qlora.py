"""--quantize-base nf4: PEFT on bitsandbytes' dequantised weights, on any mesh."""

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file

from harness import adapters, decoders, families, nf4, reference
from harness.programs import refused

QLORA = {"lora_rank": 4, "quantize_base": "nf4"}
# Whole blocks, as real models have. The usual test models cut them.
WIDE = {"hidden_size": 128, "intermediate_size": 256, "head_dim": 32}


def test_the_reference_has_the_values_of_bitsandbytes():
    # From quantize_4bit and dequantize_4bit of bitsandbytes 0.51.
    matrix = torch.arange(70.0).sin().view(7, 10) * torch.arange(1, 8)[:, None]
    found = nf4.round_trip(matrix).flatten()[[1, 17, 35, 63, 64, 69]]
    expected = [1.0883427, -1.9236271, -1.9236271, 1.0883427, 6.4401827, -0.5863789]
    assert found.tolist() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("family", "task", "sizes", "options"),
    [
        ("llama", "lm", WIDE, {}),
        ("llama", "lm", WIDE, {"mesh": "sp=2,tp=2", "zero": 3, "recompute": "layer"}),
        ("llama", "reward", {}, {"mesh": "dp=2,tp=2", "zero": 1}),
        ("qwen2", "dpo", {}, {"mesh": "sp=2", "zero": 3}),
        ("gpt2", "lm", {}, {"mesh": "tp=2"}),
        ("phi3", "lm", {}, {"mesh": "tp=2", "mlp_tile": 16}),
    ],
)
def test_loss_and_every_gradient(work, family, task, sizes, options):
    maker = decoders if family in decoders.CONFIGS else families
    base = maker.make_model(work.path("model"), family, task, **sizes)
    adapters.check(work, base, task, prepare=nf4.quantise, **QLORA, **options)


def test_a_merged_export_is_the_model_that_was_trained(work, llama):
    records = families.make_data("lm")
    plan = work.compile(llama, seq_len=64, **QLORA)
    adapter = work.train(plan, records, lr=1e-2).out
    merged = work.train(plan, records, lr=1e-2, merge_lora=True).out
    tuned = PeftModel.from_pretrained(nf4.quantise(reference.load(llama)), adapter)
    assert reference.mean_loss(reference.load(merged), records) == pytest.approx(
        reference.mean_loss(tuned, records), rel=1e-5
    )


def test_what_cannot_be_quantised_is_refused(work):
    base = families.make_model(work.path("model"), "llama")
    plan = work.path("job.plan")
    assert "--quantize-base needs --lora-rank" in refused(
        "spcc", base, "-o", plan, seq_len=8, quantize_base="nf4"
    )
    weights, name = load_file(base / "model.safetensors"), "model.layers.1.mlp.up_proj"
    weights[f"{name}.weight"][3, 5] = torch.inf
    save_file(weights, base / "model.safetensors")
    data = work.data([{"input_ids": [1, 2, 3]}])
    assert f"{name}.weight holds NaN or infinity" in refused(
        "sprun", "eval", work.compile(base, **QLORA), data=data
    )
