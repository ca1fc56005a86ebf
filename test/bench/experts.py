"""A mixture of experts on the CPU, with Qwen3-30B-A3B's proportions.

Whole steps of sprun take turns with each way that transformers has to run experts.
Then sprun's forward and backward passes are timed with four times the experts.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import torch
import transformers

from bench import results
from bench.gpu_steps import OPTIMIZER, QWEN3_30B_A3B
from bench.processes import KEEP_FREED_MEMORY
from bench.turns import (
    ENDLESS,
    Trainer,
    describe,
    describe_cpu,
    describe_ratio,
    multiplies_bf16,
    take_turns,
)
from harness.models import make_records
from harness.programs import BIN, Workspace, flags

# A quarter of each width.
SCALED = {
    **QWEN3_30B_A3B,
    "hidden_size": 512,
    "moe_intermediate_size": 192,
    "num_attention_heads": 8,
    "num_key_value_heads": 1,
}
# This gives the output layer the share of the work that it has in the real model.
VOCABULARY_PER_LAYER = 768
# batched_mm is left out: it copies an expert's weights for each of its tokens.
PEERS = {
    "eager": {"experts": "eager"},
    "grouped_mm": {"experts": "grouped_mm"},
    "grouped_mm, compiled": {"experts": "grouped_mm", "compile": "inductor"},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--layers", type=int, default=2, help="(2)")
    add("--experts", type=int, default=128, help="(128)")
    add(
        "--documents",
        type=int,
        nargs="+",
        default=[1800, 1000, 600, 440, 256],
        help="the lengths in the one row",
    )
    add("--steps", type=int, default=6, help="that are timed (6)")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="(all)")
    add(
        "--peer-dtype",
        choices=["bf16", "f32"],
        default="bf16" if multiplies_bf16() else "f32",
        help="by default the faster: f32, unless the CPU has bf16 instructions",
    )
    add("--json", type=Path, help="also write the results here")
    return parser.parse_args()


class Benchmark:
    def __init__(self, args: argparse.Namespace, work: Workspace) -> None:
        self.args, self.work = args, work
        self.tokens = sum(args.documents)
        self.vocabulary = VOCABULARY_PER_LAYER * args.layers
        data = work.data(make_records(args.documents, self.vocabulary))
        self.job = flags(data=data, steps=ENDLESS, **OPTIMIZER)

    def make_config(self, experts: int) -> transformers.Qwen3MoeConfig:
        sizes = {"num_experts": experts, "num_hidden_layers": self.args.layers}
        return transformers.Qwen3MoeConfig(**SCALED | sizes, vocab_size=self.vocabulary)

    def compile(self, model: Path) -> Path:
        return self.work.compile(model, seq_len=self.tokens, dtype="bf16")

    def train(self, plan: Path, **options: object) -> Trainer:
        own = flags(out=self.work.path("out"), schedule="constant", **options)
        return Trainer([BIN / "sprun", "train", plan, *self.job, *own])

    def compare_steps(self) -> dict[str, list[float]]:
        """Each side's tokens per second."""
        torch.manual_seed(0)
        model, config = self.work.path("model"), self.make_config(self.args.experts)
        transformers.Qwen3MoeForCausalLM(config).save_pretrained(model)
        sides = {"sprun": self.train(self.compile(model))}
        command = [sys.executable, "-m", "bench.pytorch_peer", model, *self.job]
        env = {"TORCHINDUCTOR_COMPILE_THREADS": "1", **KEEP_FREED_MEMORY}
        for name in self.args.peers:
            own = flags(dtype=self.args.peer_dtype, **PEERS[name])
            sides[name] = Trainer([*command, *own], env)
        take_turns(list(sides.values()), self.args.steps)

        rates = {name: side.rates(self.tokens) for name, side in sides.items()}
        print(f"{'':24}{'tokens/s: median (range)':28}loss, first to last")
        for name, side in sides.items():
            losses = f"{side.losses[0]:.4f} to {side.losses[-1]:.4f}"
            print(f"{name:24}{describe(rates[name], 0):28}{losses}")
        if self.args.peers:
            best = max(self.args.peers, key=lambda name: statistics.median(rates[name]))
            print(f"ratio to {best}: {describe_ratio(rates['sprun'], rates[best])}")
        return rates

    def time_passes(self, plan: Path) -> float:
        """The seconds of a step but for its update, which grows with the weights."""
        trace = self.work.path("trace.json")
        take_turns([self.train(plan, init="random", trace=trace)], timed_steps=1)
        events = json.loads(trace.read_text())["traceEvents"]
        return sum(x["dur"] for x in events if x.get("cat") == "micro_batch") / 1e6

    def compare_counts(self) -> dict[int, list[float]]:
        plans = {}
        for count in (self.args.experts, 4 * self.args.experts):
            config = self.work.path("config.json")
            self.make_config(count).to_json_file(config)
            plans[count] = self.compile(config)
        seconds = {count: [] for count in plans}
        for _ in range(max(self.args.steps // 2, 1)):
            for count, plan in plans.items():
                seconds[count].append(self.time_passes(plan))
        print("\nforward and backward passes, in seconds")
        for count, times in seconds.items():
            print(f"{f'{count} experts':24}{describe(times, 3)}")
        few, many = seconds.values()
        print(f"{'ratio':24}{describe_ratio(many, few)}")
        return seconds


def main() -> None:
    args = parse_arguments()
    transformers.logging.disable_progress_bar()
    print(f"{describe_cpu()}; PyTorch {torch.__version__} in {args.peer_dtype}")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args, Workspace(Path(folder)))
        found = {"tokens_per_second": benchmark.compare_steps()}
        results.save(args.json, found)
        found["pass_seconds"] = benchmark.compare_counts()
        results.save(args.json, found)


if __name__ == "__main__":
    main()
