"""Whole steps of sprun on the CPU, in turn with those of several PyTorch peers."""

import argparse
import statistics
import sys
from pathlib import Path

from bench.gpu_steps import OPTIMIZER
from bench.processes import KEEP_FREED_MEMORY
from bench.turns import (
    ENDLESS,
    Trainer,
    describe,
    describe_ratio,
    multiplies_bf16,
    take_turns,
)
from harness.models import make_records
from harness.programs import BIN, Workspace, flags

# The options of bench.pytorch_peer, by a name for them.
Peers = dict[str, dict[str, str]]


def add_arguments(parser: argparse.ArgumentParser, peers: Peers) -> None:
    add = parser.add_argument
    add("--steps", type=int, default=6, help="that are timed (6)")
    add("--peers", nargs="*", choices=peers, default=list(peers), help="(all)")
    add(
        "--peer-dtype",
        choices=["bf16", "f32"],
        default="bf16" if multiplies_bf16() else "f32",
        help="by default the faster: f32, unless the CPU has bf16 instructions",
    )
    add("--json", type=Path, help="also write the results here")


class Row:
    """One row of random documents, on which every side trains."""

    def __init__(self, work: Workspace, lengths: list[int], vocabulary: int) -> None:
        self.work, self.tokens = work, sum(lengths)
        data = work.data(make_records(lengths, vocabulary))
        self.job = flags(data=data, steps=ENDLESS, **OPTIMIZER)

    def compile(self, model: Path) -> Path:
        return self.work.compile(model, seq_len=self.tokens, dtype="bf16")

    def train(self, plan: Path, **options: object) -> Trainer:
        own = flags(out=self.work.path("out"), schedule="constant", **options)
        return Trainer([BIN / "sprun", "train", plan, *self.job, *own])

    def compare_steps(
        self, model: Path, peers: Peers, args: argparse.Namespace
    ) -> dict[str, list[float]]:
        """Prints and returns each side's tokens per second."""
        sides = {"sprun": self.train(self.compile(model))}
        command = [sys.executable, "-m", "bench.pytorch_peer", model, *self.job]
        env = {"TORCHINDUCTOR_COMPILE_THREADS": "1", **KEEP_FREED_MEMORY}
        for name in args.peers:
            own = flags(dtype=args.peer_dtype, **peers[name])
            sides[name] = Trainer([*command, *own], env)
        take_turns(list(sides.values()), args.steps)

        rates = {name: side.rates(self.tokens) for name, side in sides.items()}
        print(f"{'':24}{'tokens/s: median (range)':28}loss, first to last")
        for name, side in sides.items():
            losses = f"{side.losses[0]:.4f} to {side.losses[-1]:.4f}"
            print(f"{name:24}{describe(rates[name], 0):28}{losses}")
        if args.peers:
            best = max(args.peers, key=lambda name: statistics.median(rates[name]))
            print(f"ratio to {best}: {describe_ratio(rates['sprun'], rates[best])}")
        return rates
