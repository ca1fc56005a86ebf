"""Recurrent layers in bf16, on emulated GPUs."""

import pytest

from harness import families, recurrent
from harness.models import make_records

QUICK = [("qwen3_5", "sm_90"), ("lfm2", "sm_80")]
CASES = [
    pytest.param(*case, marks=[] if case in QUICK else pytest.mark.long)
    for family in ("qwen3_5", "qwen3_5_moe", "qwen3_next", "lfm2")
    for case in ((family, target) for target in ("sm_80", "sm_90"))
]


@pytest.mark.parametrize(("family", "target"), CASES)
def test_loss_and_every_gradient(work, family, target):
    # With every expert chosen, rounding cannot change a router's choices.
    keys = {"num_experts_per_tok": 8} if family.endswith(("moe", "next")) else {}
    folder = recurrent.make_model(
        work.path("model"), family, **keys, **recurrent.FOR_BF16
    )
    options = {"target": target, "mesh": "sp=2", "seq_len": 256, "global_batch": 2}
    records = make_records(recurrent.LENGTHS, ignored=0.3)
    families.check(work, folder, "lm", records, "bf16", {"arch": target}, **options)
