"""The gated delta rule and its gradients in bf16, and the convolution of its keys.

On a GPU the peer is flash-linear-attention, if it is installed. On the CPU it is
transformers' chunked form, eager and compiled, on the shortest row. Our backward pass
computes everything again from the inputs, where a peer keeps what it likes.
"""

import argparse
import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import torch

from bench.grouped_gemm import keep_freed_memory
from bench.processes import FailedError, run
from bench.results import save
from harness.programs import BIN

KERNELS = ("forward", "backward", "conv", "conv_grad")
MAX_ERROR = 1.2e-2


@dataclass
class Row:
    length: int
    document: int
    key_heads: int
    heads: int
    size: int = 128
    # Only for a row that is one document.
    has_peer: bool = False


ROWS = {
    "gpu": {
        "32K, 32 heads": Row(32768, 32768, 16, 32, has_peer=True),
        "128K, 6 heads": Row(131072, 131072, 2, 6),
        "128K, 6 heads, packed": Row(131072, 5000, 2, 6),
    },
    "cpu": {
        f"{k}K, 16 heads": Row(k << 10, k << 10, 16, 16, has_peer=k == 4)
        for k in (4, 8, 16, 32, 64)
    },
    "small": {"small": Row(150, 150, 1, 2, size=16, has_peer=True)},
}


def find_peer(device: str) -> tuple[str, Callable] | None:
    if device == "cpu":
        model = import_module("transformers.models.qwen3_5.modeling_qwen3_5")
        return "transformers", model.torch_chunk_gated_delta_rule
    if find_spec("fla") is None:
        return None
    return "fla", import_module("fla.ops.gated_delta_rule").chunk_gated_delta_rule


def time_peer(
    rule: Callable, row: Row, device: str, seconds: float
) -> dict[str, float]:
    def repeat(work: Callable[[], object], calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    def measure(work: Callable[[], object]) -> float:
        repeat(work, 1)
        return repeat(work, 1 + int(seconds / repeat(work, 1)))

    def forward() -> torch.Tensor:
        return rule(q, k, v, g=decay, beta=strength)[0]

    # As in transformers, each value head has its own copy of its queries and keys.
    vectors = torch.randn(4, 1, row.length, row.heads, row.size, device=device)
    q, k, v, dout = torch.nn.functional.normalize(vectors, dim=-1).bfloat16()
    decay = -0.05 * torch.rand(v.shape[:-1], device=device)
    strength = torch.rand(v.shape[:-1], device=device).bfloat16()
    inputs = [x.detach().requires_grad_() for x in (q, k, v, decay, strength)]
    q, k, v, decay, strength = inputs
    alone = measure(forward)
    both = measure(lambda: torch.autograd.grad(forward(), inputs, dout))
    return {"forward": alone, "backward": both - alone}


def time_ours(args: argparse.Namespace, row: Row, target: str) -> dict[str, float]:
    sizes = [row.length, row.document, row.key_heads, row.heads, row.size]
    command = [args.programs / "test/recurrent-bench", target, args.seconds, *sizes]
    result = json.loads(run(command, args.patience).splitlines()[-1])
    error = result["sampled_error"]
    if not isinstance(error, float | int) or error > MAX_ERROR:
        raise FailedError(f"the result on {target} has an error of {error}")
    return result


def compare(args: argparse.Namespace, row: Row) -> dict:
    on_gpu = args.target != "cpu" and torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    peer = find_peer(device) if row.has_peer else None
    peers = dict([peer] if peer else [])
    if peer and args.target == "cpu" and not args.eager:
        peers["compiled"] = torch.compile(peer[1], dynamic=False)
    seconds: dict = defaultdict(lambda: defaultdict(list))
    errors = []
    for _ in range(args.rounds):
        sides = {args.target: time_ours(args, row, args.target)}
        errors.append(sides[args.target].pop("sampled_error"))
        for name, rule in peers.items():
            sides[name] = time_peer(rule, row, device, args.seconds)
        for name, side in sides.items():
            for kernel, taken in side.items():
                seconds[name][kernel].append(taken)
    return {**asdict(row), "sampled_error": max(errors), "seconds": seconds}


def show(name: str, case: dict) -> None:
    for side, seconds in case["seconds"].items():
        medians = {key: statistics.median(times) for key, times in seconds.items()}
        cells = "".join(
            f"{1e3 * medians[key]:11.2f}" if key in medians else " " * 11
            for key in KERNELS
        )
        per_token = (medians["forward"] + medians["backward"]) / case["length"]
        print(f"{name:24}{side:14}{cells}{1e6 * per_token:14.3f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=BIN.parent)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--eager", action="store_true", help="compile no peer")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each kernel")
    parser.add_argument("--patience", type=float, default=120)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    size = "small" if args.small else "cpu" if args.target == "cpu" else "gpu"
    keep_freed_memory()
    titles = "".join(f"{key:>11}" for key in KERNELS)
    print(f"{'median ms':38}{titles}  rule, µs/token")
    cases = {}
    for name, row in ROWS[size].items():
        cases[name] = compare(args, row)
        save(args.json, {"cases": cases})
        show(name, cases[name])
    return 0


if __name__ == "__main__":
    sys.exit(main())
