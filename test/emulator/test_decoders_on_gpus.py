"""Soft caps, partial RoPE and LongRoPE in whole models, on emulated GPUs."""

import pytest

from harness import decoders, families

QUICK = [("gemma2", "sm_90"), ("phi3", "sm_80")]
CASES = [
    pytest.param(
        family, target, marks=[] if (family, target) in QUICK else pytest.mark.long
    )
    for family in decoders.CONFIGS
    for target in ("sm_80", "sm_90")
]


@pytest.mark.parametrize(("family", "target"), CASES)
def test_loss_and_every_gradient(work, family, target):
    # With the usual sharp scores, transformers' own bf16 gradients are 10% off.
    softer = {"query_pre_attn_scalar": 200} if family.startswith("gemma") else {}
    folder = decoders.make_model(work.path("model"), family, **softer)
    families.check(
        work, folder, dtype="bf16", gpu={"arch": target}, target=target, mesh="sp=2"
    )
