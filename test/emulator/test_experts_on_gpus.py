"""Mixtures of experts in bf16, on emulated GPUs."""

import pytest

from harness import expert_adapters, experts, families

QUICK = [("gpt_oss", "lm", "sm_90"), ("glm4_moe", "lm", "sm_80")]
CASES = [
    pytest.param(*case, marks=[] if case in QUICK else pytest.mark.long)
    for family in experts.CONFIGS
    for task in ("lm", "dpo")
    for case in ((family, task, target) for target in ("sm_80", "sm_90"))
]


@pytest.mark.parametrize(("family", "task", "target"), CASES)
def test_loss_and_every_gradient(work, family, task, target):
    # Rounding would flip a router's near ties. Expert 2 gets no token.
    among = [0, 1, 3, 4, 5, 6, 7]
    folder = experts.make_model(work.path("model"), family, task, among)
    options = {"target": target, "mesh": "sp=2", "ep": 2}
    families.check(work, folder, task, dtype="bf16", gpu={"arch": target}, **options)


def test_adapters_on_experts(work):
    folder = experts.make_model(work.path("model"), "qwen3_moe", num_experts_per_tok=8)
    options = {"lora_rank": 8, "lora_parameters": "gate_up_proj,down_proj"}
    gpu = {"arch": "sm_90"}
    expert_adapters.check(
        work, folder, dtype="bf16", gpu=gpu, target="sm_90", **options
    )
