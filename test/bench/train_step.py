"""Whole optimizer steps of sprun beside PyTorch, in one run.

The two take turns, so that a change in the machine's load reaches both. Each
runs in a process of its own, on all cores, from the same weights and tokens.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

from harness.models import make_llama, make_records
from harness.programs import BIN, flags, read_lines, write_lines

SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 64,
    "tie_word_embeddings": True,
    "max_position_embeddings": 8192,
}
WARMUP_STEPS = 2

# Without these, glibc returns each large tensor to the kernel, and PyTorch
# spends its time on page faults.
PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17000000000"}


@dataclass
class Measurement:
    seconds: list[float]
    losses: list[float]
    peak_bytes: int


def measure(command: list[object], metrics: Path, env: dict[str, str]) -> Measurement:
    # A child's peak memory starts at its parent's, so a small process starts it.
    report_peak = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )
    peak = subprocess.check_output(
        [sys.executable, "-c", report_peak, *map(str, command)],
        env={**os.environ, **env},
    )
    lines = read_lines(metrics)
    return Measurement(
        [line["seconds"] for line in lines[WARMUP_STEPS:]],
        [line["loss"] for line in lines],
        int(peak),
    )


def describe_cpu() -> str:
    fields = dict(
        map(str.strip, line.split(":", 1))
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if ":" in line
    )
    name = fields.get("model name", platform.machine())
    cores = len(os.sched_getaffinity(0))
    return f"{name} (family {fields.get('cpu family')}), {cores} cores"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--layers", type=int, default=8, help="of SmolLM2's widths")
    parser.add_argument(
        "--documents",
        type=int,
        nargs="+",
        default=[900, 500, 300, 220, 128],
        help="the lengths that make up the one row",
    )
    parser.add_argument("--steps", type=int, default=5, help="timed in each turn")
    parser.add_argument("--turns", type=int, default=2, help="of each side")
    parser.add_argument("--json", type=Path, help="also write the results here")
    return parser.parse_args()


def take_turns(args: argparse.Namespace, work: Path) -> dict[str, list[Measurement]]:
    model = make_llama(work / "model", num_hidden_layers=args.layers, **SMOLLM2_135M)
    records = make_records(args.documents, SMOLLM2_135M["vocab_size"])
    data = write_lines(work / "data.jsonl", records)
    plan, metrics = work / "job.plan", work / "out" / "metrics.jsonl"
    subprocess.check_output(
        [BIN / "spcc", model, "-o", plan, *flags(seq_len=sum(args.documents))]
    )

    job = flags(data=data, steps=WARMUP_STEPS + args.steps, lr=1e-4, weight_decay=0.1)
    ours = flags(out=metrics.parent, overwrite=True, schedule="constant")
    peer = Path(__file__).with_name("pytorch_peer.py")
    sides = {
        "sprun": ([BIN / "sprun", "train", plan, *job, *ours], {}),
        "PyTorch eager": (
            [sys.executable, peer, model, metrics, *job],
            PEER_ENVIRONMENT,
        ),
    }
    results: dict[str, list[Measurement]] = {name: [] for name in sides}
    for _ in range(args.turns):
        for name, (command, env) in sides.items():
            results[name].append(measure(command, metrics, env))
    return results


def main() -> None:
    args = parse_arguments()
    transformers.logging.disable_progress_bar()
    tokens = sum(args.documents)
    print(f"{describe_cpu()}; PyTorch {torch.__version__}")
    print(f"{args.layers} layers, bf16, one row of documents {args.documents}\n")
    with tempfile.TemporaryDirectory() as work:
        results = take_turns(args, Path(work))

    summary = {}
    print(f"{'':16}{'tokens/s':>9}{'range':>14}{'peak GiB':>10}   loss, first to last")
    for name, turns in results.items():
        rates = [tokens / seconds for turn in turns for seconds in turn.seconds]
        rate = statistics.median(rates)
        peak = max(turn.peak_bytes for turn in turns)
        losses = turns[0].losses
        summary[name] = {
            "tokens_per_second": rate,
            "peak_bytes": peak,
            "losses": losses,
        }
        spread = f"{min(rates):.0f}-{max(rates):.0f}"
        print(
            f"{name:16}{rate:9.0f}{spread:>14}{peak / 2**30:10.2f}"
            f"   {losses[0]:.4f} to {losses[-1]:.4f}"
        )
    ours, peer = summary.values()
    print(
        f"\nsprun has {ours['tokens_per_second'] / peer['tokens_per_second']:.2f}x the "
        f"speed and {ours['peak_bytes'] / peer['peak_bytes']:.2f}x the memory"
    )
    if args.json:
        args.json.write_text(json.dumps(summary, indent=2) + "\n")


if __name__ == "__main__":
    main()
