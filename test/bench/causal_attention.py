"""On the CPU: FlashMask in bf16 beside PyTorch's causal SDPA, turn by turn."""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from bench.mask_families import time_on_cpu
from bench.masks import FAMILIES
from bench.turns import describe_cpu, describe_ratio, multiplies_bf16

HEADS, KV_HEADS, HEAD_SIZE = 9, 3, 64
# For each pair of tokens and each of a head's features: forward and backward.
OPERATIONS = np.array([4, 10])


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def time_sdpa(function: Callable, length: int, dtype: torch.dtype) -> np.ndarray:
    q, k, v = (
        torch.randn(1, heads, length, HEAD_SIZE, dtype=dtype, requires_grad=True)
        for heads in (HEADS, KV_HEADS, KV_HEADS)
    )
    gradient = torch.randn_like(q)
    start = time.perf_counter()
    out = function(q, k, v)
    middle = time.perf_counter()
    out.backward(gradient)
    return np.array([middle - start, time.perf_counter() - middle])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--length", type=int, default=4096, help="of the row")
    parser.add_argument("--rounds", type=int, default=7, help="that are timed")
    args = parser.parse_args()
    mask = FAMILIES["causal"](args.length)
    compiled = torch.compile(attend, dynamic=False)
    faster = torch.bfloat16 if multiplies_bf16() else torch.float32
    sides = {
        "sprun, bf16": lambda: time_on_cpu(mask, HEADS, KV_HEADS, HEAD_SIZE, 0),
        "SDPA, bf16": lambda: time_sdpa(attend, args.length, torch.bfloat16),
        "SDPA, f32": lambda: time_sdpa(attend, args.length, torch.float32),
        "SDPA, compiled": lambda: time_sdpa(compiled, args.length, faster),
    }
    # Seconds by round, side and direction. The first round is the warm-up.
    rounds = [[side() for side in sides.values()] for _ in range(1 + args.rounds)]
    seconds = np.array(rounds[1:])
    work = OPERATIONS * args.length * (args.length + 1) / 2 * HEADS * HEAD_SIZE / 1e9
    print(f"{describe_cpu()}; PyTorch {torch.__version__}")
    print(f"GFLOP/s{'forward':>16}{'backward':>10}{'both':>8}   sprun's over it, both")
    for index, name in enumerate(sides):
        forward, backward = work / np.median(seconds[:, index], axis=0)
        both = seconds[:, index].sum(axis=1)
        print(
            f"{name:14}{forward:9.0f}{backward:10.0f}"
            f"{work.sum() / statistics.median(both):8.0f}"
            f"   {describe_ratio(both, seconds[:, 0].sum(axis=1))}"
        )
    ours, *peers = seconds.sum(axis=2).T
    best = min(peers, key=statistics.median)
    print(f"{'over the best peer':44}{describe_ratio(best, ours)}")


if __name__ == "__main__":
    main()
