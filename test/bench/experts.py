"""A mixture of experts on the CPU, with Qwen3-30B-A3B's proportions.

Whole steps of sprun take turns with each way that transformers has to run experts.
Then sprun's forward and backward passes are timed with four times the experts.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
import transformers

from bench import results, whole_steps
from bench.step_jobs import QWEN3_30B_A3B
from bench.turns import describe, describe_cpu, describe_ratio, take_turns
from harness.programs import Workspace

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
    whole_steps.add_arguments(parser, PEERS)
    return parser.parse_args()


class Benchmark:
    def __init__(self, args: argparse.Namespace, work: Workspace) -> None:
        self.args, self.work = args, work
        self.vocabulary = VOCABULARY_PER_LAYER * args.layers
        self.row = whole_steps.Row(work, args.documents, self.vocabulary)

    def make_config(self, experts: int) -> transformers.Qwen3MoeConfig:
        sizes = {"num_experts": experts, "num_hidden_layers": self.args.layers}
        return transformers.Qwen3MoeConfig(**SCALED | sizes, vocab_size=self.vocabulary)

    def compare_steps(self) -> dict[str, list[float]]:
        """Each side's tokens per second."""
        torch.manual_seed(0)
        model, config = self.work.path("model"), self.make_config(self.args.experts)
        transformers.Qwen3MoeForCausalLM(config).save_pretrained(model)
        return self.row.compare_steps(model, PEERS, self.args)

    def time_passes(self, plan: Path) -> float:
        """The seconds of a step but for its update, which grows with the weights."""
        trace = self.work.path("trace.json")
        take_turns([self.row.train(plan, init="random", trace=trace)], timed_steps=1)
        events = json.loads(trace.read_text())["traceEvents"]
        return sum(x["dur"] for x in events if x.get("cat") == "micro_batch") / 1e6

    def compare_counts(self) -> dict[int, list[float]]:
        plans = {}
        for count in (self.args.experts, 4 * self.args.experts):
            config = self.work.path("config.json")
            self.make_config(count).to_json_file(config)
            plans[count] = self.row.compile(config)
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
