"""GRPO's update with each prompt shared, beside not sharing it and beside PyTorch.

All sides train on the same records, and take turns a step at a time. Then the engine
packs more and more such records, to show what building the trees costs.
"""

import argparse
import random
import statistics
import sys
import tempfile
from pathlib import Path

import torch
import transformers

import spcc
from bench.processes import KEEP_FREED_MEMORY
from bench.turns import (
    ENDLESS,
    SMOLLM2_135M,
    Trainer,
    describe,
    describe_cpu,
    describe_ratio,
    multiplies_bf16,
    take_turns,
)
from harness.models import make_llama
from harness.programs import BIN, Workspace, flags
from harness.trees import Record, make_answers

VOCABULARY = SMOLLM2_135M["vocab_size"]
# Packing is the same for any model, so the smallest serves to time it.
LEAST_MODEL = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "head_dim": 8,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--layers", type=int, default=8, help="of SmolLM2's widths")
    add("--prompt", type=int, default=2048, help="tokens")
    add("--answer", type=int, default=256, help="tokens")
    add("--answers", type=int, default=8, help="to a prompt")
    add("--steps", type=int, default=5, help="that are timed")
    add("--loss-tile", type=int, default=1024, help="of spcc's, at most")
    add("--eager", action="store_true", help="leave out the compiled peer")
    add("--peer-micro-batch", type=int, default=1, help="records")
    faster = "bf16" if multiplies_bf16() else "f32"
    add("--peer-dtype", choices=["bf16", "f32"], default=faster, help="of the peer's")
    return parser.parse_args()


def make_groups(args: argparse.Namespace, prompts: int) -> list[Record]:
    generator = random.Random(0)

    def draw(count: int) -> list[int]:
        return generator.choices(range(VOCABULARY), k=count)

    return [
        {**record, "advantages": generator.gauss(0, 1)}
        for _ in range(prompts)
        for record in make_answers(
            draw(args.prompt), [draw(args.answer) for _ in range(args.answers)]
        )
    ]


def train_in_turns(args: argparse.Namespace, work: Workspace) -> dict[str, Trainer]:
    model = make_llama(
        work.path("model"), num_hidden_layers=args.layers, **SMOLLM2_135M
    )
    job = flags(data=work.data(make_groups(args, prompts=1)), lr=1e-6)

    def make_side(shares: bool, row: int, rows: int) -> Trainer:
        """Each layout gets rows and tiles of the loss that it fills exactly."""
        tile = min(args.answers * args.answer // rows, args.loss_tile)
        plan = work.compile(model, row, "bf16", task="rl", loss_tile=tile)
        own = flags(out=work.path("out"), steps=ENDLESS, global_batch=rows)
        sharing = f"--share-prefixes={shares}"
        return Trainer([BIN / "sprun", "train", plan, *job, *own, sharing])

    peer = [sys.executable, "-m", "bench.rl_peer", model, *job]
    peer += flags(dtype=args.peer_dtype, micro_batch=args.peer_micro_batch)
    # With one thread, it leaves no pool of compilers behind.
    environment = {"TORCHINDUCTOR_COMPILE_THREADS": "1", **KEEP_FREED_MEMORY}
    sides = {
        "shared": make_side(True, args.prompt + args.answers * args.answer, 1),
        "not shared": make_side(False, args.prompt + args.answer, args.answers),
        f"eager, {args.peer_dtype}": Trainer(peer, environment),
    }
    if not args.eager:
        compiled = Trainer([*peer, "--compile"], environment)
        sides[f"torch.compile, {args.peer_dtype}"] = compiled
    take_turns(list(sides.values()), args.steps)
    return sides


def time_packing(args: argparse.Namespace, work: Workspace) -> dict[int, float]:
    """The seconds to parse and pack a call, by its count of prompts."""
    model = make_llama(work.path("model"), vocab_size=VOCABULARY, **LEAST_MODEL)
    plan = work.compile(model, args.prompt + args.answers * args.answer, task="rl")
    seconds = {}
    with spcc.Engine(plan, sprun=BIN / "sprun") as engine:
        for prompts in (1, 8, 64):
            records = make_groups(args, prompts)
            calls = [engine.forward_backward(records) for _ in range(3)]
            seconds[prompts] = statistics.median(x["packing_seconds"] for x in calls)
    return seconds


def main() -> None:
    args = parse_arguments()
    transformers.logging.disable_progress_bar()
    print(f"{describe_cpu()}; PyTorch {torch.__version__}")
    print(
        f"{args.layers} layers, {args.answers} answers of {args.answer} tokens "
        f"to a prompt of {args.prompt}\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        work = Workspace(Path(folder))
        sides, packing = train_in_turns(args, work), time_packing(args, work)

    shared = sides["shared"].rates(args.answers)
    print(
        f"{'':22}{'records/s: median (range)':30}{'shared is faster by':24}first loss"
    )
    for name, side in sides.items():
        rates = side.rates(args.answers)
        ratio = describe_ratio(shared, rates)
        print(f"{name:22}{describe(rates, 3):30}{ratio:24}{side.losses[0]:.4f}")
    _, _, *peers = (side.rates(args.answers) for side in sides.values())
    fastest = max(peers, key=statistics.median)
    print(f"{'over the best peer':52}{describe_ratio(shared, fastest)}")

    print(f"\n{'prompts in a call':22}{'ns to parse and pack a token':30}of their step")
    step_seconds = args.answers / statistics.median(shared)
    for prompts, seconds in packing.items():
        tokens = prompts * args.answers * (args.prompt + args.answer)
        share = seconds / (prompts * step_seconds)
        print(f"{prompts:<22}{1e9 * seconds / tokens:<30.1f}{share:.3%}")


if __name__ == "__main__":
    main()
