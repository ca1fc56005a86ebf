"""Heads of 192, 256 and 512 in whole models, on emulated GPUs."""

import pytest

from harness import families, heads
from harness.programs import Workspace

QUICK = [("gemma4-small", "sm_90"), ("deepseek_v3", "sm_80")]
CASES = [
    pytest.param(
        kind, target, marks=[] if (kind, target) in QUICK else pytest.mark.long
    )
    for kind in heads.CONFIGS
    for target in ("sm_80", "sm_90")
]


@pytest.mark.parametrize(("kind", "target"), CASES)
def test_loss_and_every_gradient(work: Workspace, kind: str, target: str) -> None:
    folder = heads.make_model(work.path("model"), kind, **heads.FOR_GPUS[kind])
    families.check(
        work, folder, dtype="bf16", gpu={"arch": target}, target=target, mesh="sp=2"
    )
