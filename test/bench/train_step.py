"""Whole optimizer steps of sprun beside PyTorch, in one run.

Each runs in a process of its own, on all cores, from the same weights and tokens.
A shared machine's speed can change by a third within seconds, so they take turns
a step at a time: one is stopped while the other runs. With a GPU as the --target,
the jobs are larger, the peer is torch.compile, and they run one after the other.
"""

import argparse
import json
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import torch
import transformers

from bench import gpu_steps
from bench.gpu_steps import OPTIMIZER, WARMUP_STEPS
from bench.processes import KEEP_FREED_MEMORY
from harness.models import make_llama, make_records
from harness.programs import BIN, flags, write_lines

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


class Trainer:
    """A process that prints a line for each step, and runs only inside `step`."""

    def __init__(self, command: list[object], env: dict[str, str]) -> None:
        self.process = subprocess.Popen(
            list(map(str, command)),
            env={**os.environ, **env},
            stdout=subprocess.PIPE,
            text=True,
        )
        self.seconds: list[float] = []
        self.losses: list[float] = []

    def step(self) -> None:
        start = time.perf_counter()
        self.process.send_signal(signal.SIGCONT)
        line = next(line for line in self.process.stdout if line.startswith("step"))
        self.process.send_signal(signal.SIGSTOP)
        self.seconds.append(time.perf_counter() - start)
        self.losses.append(float(re.search(r"loss (\S+)", line)[1]))

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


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
    parser.add_argument("--steps", type=int, default=15, help="that are timed")
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument(
        "--target", choices=["cpu", "sm_80", "sm_90"], default="cpu", help="of spcc's"
    )
    gpu_steps.add_arguments(parser.add_argument_group("on a GPU"))
    return parser.parse_args()


def take_turns(args: argparse.Namespace, work: Path) -> dict[str, dict]:
    model = make_llama(work / "model", num_hidden_layers=args.layers, **SMOLLM2_135M)
    records = make_records(args.documents, SMOLLM2_135M["vocab_size"])
    data, plan = write_lines(work / "data.jsonl", records), work / "job.plan"
    tokens = sum(args.documents)
    subprocess.check_output([BIN / "spcc", model, "-o", plan, *flags(seq_len=tokens)])

    # Neither reaches its end, and so neither exports.
    job = flags(data=data, steps=10**6, **OPTIMIZER)
    ours = flags(out=work / "out", schedule="constant")
    peer = Path(__file__).with_name("pytorch_peer.py")
    commands = {
        "sprun": ([BIN / "sprun", "train", plan, *job, *ours], {}),
        "PyTorch eager": ([sys.executable, peer, model, *job], KEEP_FREED_MEMORY),
    }
    with ExitStack() as processes:
        sides = {}
        for name, command in commands.items():
            sides[name] = processes.enter_context(closing(Trainer(*command)))
            sides[name].step()
        for _ in range(WARMUP_STEPS - 1 + args.steps):
            for side in sides.values():
                side.step()
        return {
            name: {
                "tokens_per_second": [tokens / s for s in side.seconds[WARMUP_STEPS:]],
                "peak_bytes": side.peak_bytes(),
                "losses": side.losses,
            }
            for name, side in sides.items()
        }


def describe(values: list[float], digits: int) -> str:
    median, least, most = statistics.median(values), min(values), max(values)
    return f"{median:.{digits}f} ({least:.{digits}f} to {most:.{digits}f})"


def main() -> None:
    args = parse_arguments()
    transformers.logging.disable_progress_bar()
    if args.target != "cpu":
        sys.exit(gpu_steps.main(args))
    print(f"{describe_cpu()}; PyTorch {torch.__version__}")
    print(f"{args.layers} layers, bf16, one row of documents {args.documents}\n")
    with tempfile.TemporaryDirectory() as work:
        results = take_turns(args, Path(work))

    print(f"{'':16}{'tokens/s: median (range)':28}{'peak GiB':11}loss, first to last")
    for name, side in results.items():
        print(
            f"{name:16}{describe(side['tokens_per_second'], 0):28}"
            f"{side['peak_bytes'] / 2**30:<11.2f}"
            f"{side['losses'][0]:.4f} to {side['losses'][-1]:.4f}"
        )
    ours, peer = results.values()
    turns = zip(ours["tokens_per_second"], peer["tokens_per_second"], strict=True)
    print(
        f"{'ratio':16}{describe([mine / theirs for mine, theirs in turns], 2):28}"
        f"{ours['peak_bytes'] / peer['peak_bytes']:.2f}"
    )
    if args.json:
        args.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
