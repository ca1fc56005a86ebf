"""On the CPU: does attention's time follow the tiles that a mask keeps?

A shared machine's speed changes within seconds, so each timing of a family stands
between two of unmasked attention, and a figure is the median over the rounds. On a
long row one timing takes many seconds, so all the families stand between two.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.masks import FAMILIES, Mask
from harness.programs import BIN

TILE = 64
LONG_ROW = 16384
WAYS = ("forward", "backward")


def time_on_cpu(
    mask: Mask, heads: int, kv_heads: int, head_size: int, seconds: float
) -> np.ndarray:
    """A call's seconds, forward and backward, each the mean over `seconds`."""
    with tempfile.NamedTemporaryFile() as file:
        mask.planes.tofile(file.name)
        program = BIN.parent / "test" / "attention-bench"
        shape = f"{heads},{kv_heads},{head_size},1"
        command = [program, "cpu", str(seconds), shape, Path(file.name)]
        result = json.loads(subprocess.check_output(command))
    if not result["sampled_error"] < 1e-2:
        raise SystemExit(f"attention's results are wrong: {result}")
    return np.array([result[f"{way}_seconds"] for way in WAYS])


def time_a_tile(family: str, length: int, args: argparse.Namespace) -> np.ndarray:
    """Seconds for each kept tile, forward and backward."""
    mask = replace(FAMILIES[family](length), tile=TILE)
    heads = 1 if length > LONG_ROW else 2
    times = time_on_cpu(mask, heads, heads, args.head_size, args.seconds)
    return times / np.count_nonzero(mask.pairs_by_tile)


def measure(length: int, args: argparse.Namespace) -> None:
    print(f"{length} tokens: a kept tile's time over an unmasked one's")
    print(f"{'':26}{'forward':>10}{'backward':>10}{'both':>10}")
    is_long, families = length > LONG_ROW, list(FAMILIES)[1:]
    turns = [families] if is_long else [[x] for x in families] * args.rounds
    ratios = {family: [] for family in families}
    before = time_a_tile("unmasked", length, args)
    for turn in turns:
        times = {family: time_a_tile(family, length, args) for family in turn}
        after = time_a_tile("unmasked", length, args)
        plain, before = (before + after) / 2, after
        for family, own in times.items():
            ratios[family].append([*(own / plain), own.sum() / plain.sum()])
    for family, rounds in ratios.items():
        medians = map(statistics.median, zip(*rounds, strict=True))
        print(f"{family:26}" + "".join(f"{x:10.2f}" for x in medians), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--lengths", type=int, nargs="+", default=[8192, 65536], help="of the row")
    add("--head-size", type=int, default=64, help="in bf16")
    add("--seconds", type=float, default=0.2, help="that each timing fills")
    add("--rounds", type=int, default=3, help="for rows of up to 16K; longer have one")
    args = parser.parse_args()
    for length in args.lengths:
        measure(length, args)


if __name__ == "__main__":
    main()
