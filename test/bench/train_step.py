"""Whole optimizer steps of sprun beside eager and compiled PyTorch, in one run.

Each runs in a process of its own, on all cores, from the same weights and tokens,
and they take turns a step at a time. With a GPU as the --target, the jobs are
larger, and they run one after the other.
"""

import argparse
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import transformers

from bench import gpu_steps, results
from bench.gpu_steps import OPTIMIZER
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
from harness.models import make_llama, make_records
from harness.programs import BIN, Workspace, flags

# Layers, and the documents of the one row.
JOBS = [(8, [900, 500, 300, 220, 128]), (4, [5000, 2000, 1192])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--layers", type=int, help="of SmolLM2's widths, for one job in place of two")
    add("--documents", type=int, nargs="+", help="the lengths in that job's row")
    add("--steps", type=int, help="that are timed (5 on CPUs, 8 on a GPU)")
    add("--eager", action="store_true", help="leave out the compiled peer")
    add(
        "--peer-dtype",
        choices=["bf16", "f32"],
        default="bf16" if multiplies_bf16() else "f32",
        help="by default the faster: f32, unless the CPU has bf16 instructions",
    )
    add("--recompute", help="of spcc's, on CPUs")
    add("--loss-tile", type=int, help="of spcc's, on CPUs")
    add("--json", type=Path, help="also write the results here")
    add("--target", choices=["cpu", "sm_80", "sm_90"], default="cpu", help="of spcc's")
    gpu_steps.add_arguments(parser.add_argument_group("on a GPU"))
    args = parser.parse_args()
    args.steps = args.steps or (5 if args.target == "cpu" else 8)
    return args


def compare(
    args: argparse.Namespace, work: Workspace, layers: int, documents: list[int]
) -> dict[str, dict]:
    model = make_llama(work.path("model"), num_hidden_layers=layers, **SMOLLM2_135M)
    savings = {"recompute": args.recompute, "loss_tile": args.loss_tile}
    savings = {name: value for name, value in savings.items() if value}
    plan = work.compile(model, seq_len=sum(documents), dtype="bf16", **savings)
    data = work.data(make_records(documents, SMOLLM2_135M["vocab_size"]))
    job = flags(data=data, steps=ENDLESS, **OPTIMIZER)
    own = flags(out=work.path("out"), schedule="constant")
    ours = Trainer([BIN / "sprun", "train", plan, *job, *own])
    command = [sys.executable, "-m", "bench.pytorch_peer", model, *job]
    command += flags(dtype=args.peer_dtype)
    commands = {"eager": command}
    if not args.eager:
        commands["torch.compile"] = command + flags(compile="inductor")
    # With one thread, it leaves no pool of compilers behind.
    alone = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    # A peer is at its smallest if it frees memory, and at its fastest if not.
    # The frugal ones are not timed, so they run at the same time.
    sleepy = {"OMP_WAIT_POLICY": "passive"}
    frugal = [Trainer(each, alone | sleepy) for each in commands.values()]
    peers = {
        f"{name}, {args.peer_dtype}": Trainer(each, alone | KEEP_FREED_MEMORY)
        for name, each in commands.items()
    }
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda side: take_turns([side], timed_steps=0), frugal))
    take_turns([ours, *peers.values()], args.steps)
    for peer, twin in zip(peers.values(), frugal, strict=True):
        peer.peak_bytes = min(peer.peak_bytes, twin.peak_bytes)
    return {
        name: {
            "tokens_per_second": side.rates(sum(documents)),
            "peak_bytes": side.peak_bytes,
            "losses": side.losses,
        }
        for name, side in {"sprun, bf16": ours, **peers}.items()
    }


def show(sides: dict[str, dict]) -> None:
    print(f"{'':22}{'tokens/s: median (range)':28}{'peak GiB':11}loss, first to last")
    for name, side in sides.items():
        print(
            f"{name:22}{describe(side['tokens_per_second'], 0):28}"
            f"{side['peak_bytes'] / 2**30:<11.2f}"
            f"{side['losses'][0]:.4f} to {side['losses'][-1]:.4f}"
        )
    ours, *peers = sides.values()
    fastest = max((peer["tokens_per_second"] for peer in peers), key=statistics.median)
    speed = describe_ratio(ours["tokens_per_second"], fastest)
    memory = ours["peak_bytes"] / min(peer["peak_bytes"] for peer in peers)
    print(f"{'over the best peer':22}{speed:28}{memory:.2f}", flush=True)


def main() -> None:
    args = parse_arguments()
    transformers.logging.disable_progress_bar()
    if args.target != "cpu":
        sys.exit(gpu_steps.main(args))
    jobs = JOBS
    if args.layers or args.documents:
        jobs = [(args.layers or JOBS[0][0], args.documents or JOBS[0][1])]
    print(f"{describe_cpu()}; PyTorch {torch.__version__}")
    found = {}
    for layers, documents in jobs:
        title = f"{layers} layers, one row of documents {documents}"
        print(f"\n{title}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            found[title] = compare(args, Workspace(Path(folder)), layers, documents)
        show(found[title])
        results.save(args.json, found)


if __name__ == "__main__":
    main()
