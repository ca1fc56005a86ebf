"""The jobs whose steps are timed on a GPU, and their plans."""

import json
from dataclasses import dataclass
from pathlib import Path

from transformers import LlamaConfig, PreTrainedConfig, Qwen3MoeConfig

from bench.processes import run
from harness.programs import flags
from harness.tuning import FUSED

# As a Llama, so without the biases of Q, K and V.
QWEN2_5_1_5B = {
    "vocab_size": 151936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "tie_word_embeddings": True,
    "max_position_embeddings": 32768,
}
SMALL_MODEL = {
    **QWEN2_5_1_5B,
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
}
QWEN3_30B_A3B = {
    "hidden_size": 2048,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
}
# A sixteenth of its layers and of its vocabulary fit on one GPU.
MIXTURE = {**QWEN3_30B_A3B, "num_hidden_layers": 3, "vocab_size": 9472}
SMALL_MIXTURE = {
    **QWEN3_30B_A3B,
    **SMALL_MODEL,
    "moe_intermediate_size": 32,
    "num_experts": 4,
    "num_experts_per_tok": 2,
}
# With this budget, a plan recomputes what does not fit in an H100.
MEMORY = "76GiB"


@dataclass(frozen=True)
class Job:
    name: str
    rows: int
    documents: tuple[int, ...]
    has_experts: bool = False
    # The ways to compile it.
    variants: tuple[str, ...] = ("bf16", "fp8")
    # The share of its activations that torch.compile keeps. At 0.75 it recomputes
    # elementwise ops, as `--recompute cheap` does.
    activation_budget: float = 1.0

    @property
    def tokens(self) -> int:
        return self.rows * sum(self.documents)

    @property
    def is_packed(self) -> bool:
        return len(self.documents) > 1

    def list_variants(self, target: str) -> list[str]:
        return [x for x in self.variants if x != "fp8" or target == "sm_90"]

    def find_plan(self, folder: Path, target: str, variant: str) -> Path:
        return folder / f"{self.name}-{variant}-{target}.plan"


def list_jobs(small: bool) -> list[Job]:
    every_way = ("bf16", "fp8", "fused")
    if small:
        return [
            Job("small-rows", 2, (64,), variants=every_way),
            Job("small-packed", 1, (150, 66, 40), activation_budget=0.75),
            Job("small-experts", 2, (64,), has_experts=True, variants=("bf16",)),
        ]
    return [
        Job("short-rows", 16, (1024,), variants=every_way),
        Job("long-row", 1, (7000, 4500, 2600, 1500, 784)),
        Job("32k-row", 1, (32768,), activation_budget=0.75),
        Job("experts", 4, (4096,), has_experts=True, variants=("bf16",)),
    ]


def make_config(job: Job, small: bool, **overrides: object) -> PreTrainedConfig:
    if job.has_experts:
        return Qwen3MoeConfig(**{**(SMALL_MIXTURE if small else MIXTURE), **overrides})
    return LlamaConfig(**{**(SMALL_MODEL if small else QWEN2_5_1_5B), **overrides})


def compile_plans(spcc: Path, folder: Path, target: str, small: bool) -> None:
    """Each plan has its report beside it."""
    device = folder / f"fused-{'small' if small else 'full'}-{target}.json"
    like = "h100" if target == "sm_90" else "a100"
    device.write_text(json.dumps({"target": target, "like": like, "winners": FUSED}))
    options = {"bf16": [], "fp8": flags(dtype="fp8"), "fused": flags(device=device)}
    for job in list_jobs(small):
        config = folder / f"{job.name}-config.json"
        make_config(job, small).to_json_file(config)
        sizes = flags(seq_len=sum(job.documents), micro_batch=job.rows, memory=MEMORY)
        for variant in job.list_variants(target):
            plan = job.find_plan(folder, target, variant)
            files = flags(target=target, plan=plan, report=plan.with_suffix(".json"))
            run([spcc, config, *sizes, *files, *options[variant]], patience=300)
