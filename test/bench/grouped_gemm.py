"""A layer of experts and its two gradients in bf16, beside torch._grouped_mm.

The sides take turns on the same runs of rows. Our weights' gradient is added to a sum
in f32. PyTorch's is written in bf16 and added to nothing, which is less work. On
a CPU with bf16 instructions, PyTorch's time is the lesser of eager and compiled. On
other CPUs its bf16 is far slower than its f32, so it runs in f32, in eager mode.
"""

import argparse
import ctypes
import json
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from bench.processes import FailedError, run
from bench.results import save
from bench.turns import describe, describe_ratio, multiplies_bf16
from harness.programs import BIN

PRODUCTS = ("forward", "input_grad", "weight_grad")
# Rounding three results to bf16 explains half of it.
MAX_ERROR = 1e-2


@dataclass
class Layer:
    experts: int
    inputs: int
    outputs: int
    rows: int
    # The buffers' capacity, over the rows that are used.
    room: int = 1

    def deal_rows(self) -> list[int]:
        """The busiest expert is about three times as likely as the idlest."""
        chance = random.Random(0)
        odds = [chance.uniform(1, 3) for _ in range(self.experts)]
        counts = Counter(chance.choices(range(self.experts), odds, k=self.rows))
        return [counts[expert] for expert in range(self.experts)]


LAYERS = {
    "gpu": {
        "Qwen3-30B-A3B gate_up": Layer(128, 2048, 1536, 65536),
        "Qwen3-30B-A3B down": Layer(128, 768, 2048, 65536),
        "Qwen3-30B-A3B gate_up, ep=8": Layer(16, 2048, 1536, 8192, room=8),
        "gpt-oss-20b down": Layer(32, 2880, 2880, 32768),
    },
    "cpu": {
        "32 experts": Layer(32, 1024, 768, 16384),
        "128 experts": Layer(128, 1024, 768, 16384),
        "32 experts, an eighth full": Layer(32, 1024, 768, 16384, room=8),
    },
    "small": {"small": Layer(3, 72, 40, 150, room=2)},
}


def keep_freed_memory() -> None:
    """Otherwise PyTorch takes page faults for each result that it makes on a CPU."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(mmap_max, 0)
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)


def multiply(a: torch.Tensor, b: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    return torch._grouped_mm(a, b, offs=ends)


def time_torch(
    layer: Layer, device: str, seconds: float, compiles: bool
) -> dict[str, float]:
    dtype = torch.bfloat16 if device == "cuda" or multiplies_bf16() else torch.float32

    def draw(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device=device, dtype=dtype)

    def repeat(product: Callable[[], object], calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            product()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    def measure(a: torch.Tensor, b: torch.Tensor) -> float:
        times = []
        for way in ways:
            product = partial(way, a, b, ends)
            repeat(product, 1)
            times.append(repeat(product, 1 + int(seconds / repeat(product, 1))))
        return min(times)

    ways: list[Callable] = [multiply]
    # torch.compile refuses _grouped_mm in f32.
    if compiles and dtype == torch.bfloat16:
        ways.append(torch.compile(multiply, dynamic=False))
    ends = torch.tensor(layer.deal_rows(), device=device).cumsum(0).int()
    x, dy = draw(layer.rows, layer.inputs), draw(layer.rows, layer.outputs)
    weights = draw(layer.experts, layer.outputs, layer.inputs)
    times = measure(x, weights.mT), measure(dy, weights), measure(dy.T, x)
    return dict(zip(PRODUCTS, times, strict=True))


def time_ours(args: argparse.Namespace, layer: Layer, target: str) -> dict[str, float]:
    sizes = [layer.inputs, layer.outputs, layer.rows * layer.room, *layer.deal_rows()]
    command = [args.programs / "test/grouped-bench", target, args.seconds, *sizes]
    result = json.loads(run(command, args.patience).splitlines()[-1])
    error = result["sampled_error"]
    if not isinstance(error, float | int) or error > MAX_ERROR:
        raise FailedError(f"the results on {target} have an error of {error}")
    return result


def compare(args: argparse.Namespace, layer: Layer) -> dict:
    on_gpu = args.targets != ["cpu"] and torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    seconds: dict = defaultdict(lambda: defaultdict(list))
    errors = []
    for _ in range(args.rounds):
        sides = {target: time_ours(args, layer, target) for target in args.targets}
        errors += [side["sampled_error"] for side in sides.values()]
        sides["torch"] = time_torch(
            layer, device, args.seconds, args.targets == ["cpu"]
        )
        for name, side in sides.items():
            for product in PRODUCTS:
                seconds[name][product].append(side[product])
    return {
        "operations": 2 * layer.rows * layer.inputs * layer.outputs,
        "torch_device": device,
        "sampled_error": max(errors),
        "seconds": seconds,
    }


def show(name: str, case: dict, targets: list[str]) -> None:
    print(f"{name:30}{'ms':26}{'torch on ' + case['torch_device']:26}times its speed")
    for target in targets:
        for product in PRODUCTS:
            ours, theirs = (
                [1e3 * taken for taken in case["seconds"][side][product]]
                for side in (target, "torch")
            )
            print(
                f"  {target:7}{product:21}{describe(ours, 2):26}"
                f"{describe(theirs, 2):26}{describe_ratio(theirs, ours)}"
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=BIN.parent)
    parser.add_argument("--targets", nargs="+", default=["cpu"])
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each product")
    parser.add_argument("--patience", type=float, default=60)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    size = "small" if args.small else "cpu" if args.targets == ["cpu"] else "gpu"
    keep_freed_memory()
    cases = {}
    for name, layer in LAYERS[size].items():
        cases[name] = compare(args, layer)
        save(args.json, {"cases": cases})
        show(name, cases[name], args.targets)
    return 0


if __name__ == "__main__":
    sys.exit(main())
