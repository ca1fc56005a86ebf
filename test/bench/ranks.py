"""Two ranks of one thread beside one rank of two, and how soon each starts."""

import argparse
import os
import tempfile
from contextlib import closing
from pathlib import Path

import transformers

from bench.turns import (
    ENDLESS,
    SMOLLM2_135M,
    Trainer,
    describe,
    describe_cpu,
    describe_ratio,
    take_turns,
)
from harness.models import make_llama, make_records
from harness.programs import BIN, Workspace, flags, read_lines

MODEL = SMOLLM2_135M | {
    "hidden_size": 512,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
}
DOCUMENTS = [900, 500, 300, 220, 128]
MESHES = ["dp=1", "sp=2", "tp=2"]


def make_trainer(work: Workspace, plan: Path, data: Path) -> tuple[Trainer, Path]:
    out = work.path("out")
    job = flags(data=data, out=out, steps=ENDLESS, timeout=0)
    return Trainer([BIN / "sprun", "train", plan, *job]), out


def time_start(work: Workspace, plan: Path, data: Path) -> float:
    """From the command to the start of its first step."""
    trainer, out = make_trainer(work, plan, data)
    trainer.start()
    with closing(trainer):
        trainer.step()
    return trainer.seconds[0] - read_lines(out / "metrics.jsonl")[0]["seconds"]


def measure(args: argparse.Namespace, work: Workspace) -> None:
    model = make_llama(work.path("model"), num_hidden_layers=args.layers, **MODEL)
    data = work.data(make_records(DOCUMENTS, MODEL["vocab_size"]))
    tokens = sum(DOCUMENTS)
    plans = [work.compile(model, seq_len=tokens, dtype="bf16", mesh=x) for x in MESHES]
    sides = [make_trainer(work, plan, data)[0] for plan in plans]
    take_turns(sides, args.steps)
    print(f"{'':8}{'tokens/s: median (range)':28}{'ratio':24}seconds before step 1")
    for mesh, side, plan in zip(MESHES, sides, plans, strict=True):
        rates = side.rates(tokens)
        ratio = describe_ratio(rates, sides[0].rates(tokens))
        starts = [time_start(work, plan, data) for _ in range(args.starts)]
        print(f"{mesh:8}{describe(rates, 0):28}{ratio:24}{describe(starts, 2)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--layers", type=int, default=8, help="of width 512")
    parser.add_argument("--steps", type=int, default=10, help="that are timed")
    parser.add_argument("--starts", type=int, default=5, help="that are timed")
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    # sprun shares these two among its ranks.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(describe_cpu())
    with tempfile.TemporaryDirectory() as folder:
        measure(args, Workspace(Path(folder)))


if __name__ == "__main__":
    main()
