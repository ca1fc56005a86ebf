"""Two ranks of one thread beside one rank of two, and how soon each starts."""

import argparse
import os
import tempfile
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


def measure(args: argparse.Namespace, work: Workspace) -> None:
    model = make_llama(work.path("model"), num_hidden_layers=args.layers, **MODEL)
    data = work.data(make_records(DOCUMENTS, MODEL["vocab_size"]))
    tokens, sides, outs = sum(DOCUMENTS), [], []
    for mesh in MESHES:
        plan = work.compile(model, seq_len=tokens, dtype="bf16", mesh=mesh)
        outs.append(work.path("out"))
        job = flags(data=data, out=outs[-1], steps=ENDLESS, timeout=0)
        sides.append(Trainer([BIN / "sprun", "train", plan, *job]))
    take_turns(sides, args.steps)
    print(f"{'':8}{'tokens/s: median (range)':28}{'ratio':24}seconds before step 1")
    for mesh, side, out in zip(MESHES, sides, outs, strict=True):
        rates = side.rates(tokens)
        start = side.seconds[0] - read_lines(out / "metrics.jsonl")[0]["seconds"]
        ratio = describe_ratio(rates, sides[0].rates(tokens))
        print(f"{mesh:8}{describe(rates, 0):28}{ratio:24}{start:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--layers", type=int, default=8, help="of width 512")
    parser.add_argument("--steps", type=int, default=10, help="that are timed")
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    # sprun shares these two among its ranks.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(describe_cpu())
    with tempfile.TemporaryDirectory() as folder:
        measure(args, Workspace(Path(folder)))


if __name__ == "__main__":
    main()
