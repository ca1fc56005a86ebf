"""--mesh auto beside the best of all meshes and ZeRO stages, compiled one by one."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

from harness.meshes import compile_by_hand, speed_of
from harness.programs import Workspace
from harness.savings import LLAMA_8B, LLAMA_70B, report_on

LLAMA_1B = {
    **LLAMA_8B,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "tie_word_embeddings": True,
}
QWEN_7B = {
    "model_type": "qwen2",
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}
MODELS = {"1B": LLAMA_1B, "7B": QWEN_7B, "8B": LLAMA_8B, "70B": LLAMA_70B}
# The model, the tokens in a row, the devices, and any other options.
JOBS: list[tuple[str, int, int, str, dict]] = [
    ("8B", 131072, 8, "h100", {}),
    ("8B", 4096, 8, "h100", {"global_batch": 64}),
    ("8B", 2**20, 8, "h100", {}),
    ("8B", 8192, 2, "rtx4090", {"lora_rank": 16}),
    ("8B", 8192, 4, "l40s", {}),
    ("8B", 16384, 4, "h200", {"task": "dpo"}),
    ("7B", 32768, 4, "a100", {}),
    ("7B", 65536, 4, "b200", {"global_batch": 2}),
    ("1B", 2048, 4, "rtx4090", {"micro_batch": 4}),
    ("1B", 49152, 6, "l40s", {"task": "reward"}),
    ("1B", 16384, 16, "a100", {}),
    ("70B", 8192, 4, "h100", {"lora_rank": 16}),
    ("70B", 32768, 64, "h100", {}),
    ("70B", 131072, 1024, "h100", {}),
]


def count_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=int, nargs="*", help="by number (default: all)")
    parser.add_argument("--search-only", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Workspace(Path(folder))
        for number in arguments.jobs or range(len(JOBS)):
            model, tokens, devices, device, others = JOBS[number]
            job = {"seq_len": tokens, "devices": devices, "device": device, **others}
            start, cpu = time.perf_counter(), count_cpu_seconds()
            found = speed_of(report_on(work, MODELS[model], mesh="auto", **job))
            line = (
                f"{number:2} {model:>3}, {tokens:9,} tokens, {devices:4} {device:8}"
                f"{time.perf_counter() - start:6.1f} s"
                f"{count_cpu_seconds() - cpu:6.1f} s of CPU{found:11,.0f} tokens/s"
            )
            if not arguments.search_only:
                best = max(map(speed_of, compile_by_hand(work, MODELS[model], **job)))
                line += f"{found / best:9.2%} of the best"
            print(
                line, *(f" {key}={value}" for key, value in others.items()), flush=True
            )


if __name__ == "__main__":
    main()
