"""On the CPU: does attention's time follow the tiles that a mask keeps?

A shared machine's speed changes within seconds, so each timing of a family stands
between two of unmasked attention, and a figure is the median over the rounds.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.masks import FAMILIES
from harness.programs import BIN

TILE = 64
WAYS = ("forward", "backward")


def time_a_tile(family: str, length: int, args: argparse.Namespace) -> np.ndarray:
    """Seconds for each kept tile, forward and backward."""
    mask = replace(FAMILIES[family](length), tile=TILE)
    with tempfile.NamedTemporaryFile() as file:
        mask.planes.tofile(file.name)
        program = BIN.parent / "test" / "attention-bench"
        shape = f"{args.heads},{args.heads},{args.head_size},1"
        command = [program, "cpu", str(args.seconds), shape, Path(file.name)]
        result = json.loads(subprocess.check_output(command))
    if not result["sampled_error"] < 1e-2:
        raise SystemExit(f"{family} at {length}: {result}")
    times = np.array([result[f"{way}_seconds"] for way in WAYS])
    return times / np.count_nonzero(mask.pairs_by_tile)


def measure(length: int, args: argparse.Namespace) -> None:
    print(f"{length} tokens: a kept tile's time over an unmasked one's")
    print(f"{'':26}{'forward':>10}{'backward':>10}{'both':>10}")
    before = time_a_tile("unmasked", length, args)
    for family in list(FAMILIES)[1:]:
        rounds = []
        for _ in range(args.rounds if length <= 16384 else 1):
            own = time_a_tile(family, length, args)
            after = time_a_tile("unmasked", length, args)
            plain, before = (before + after) / 2, after
            rounds.append([*(own / plain), own.sum() / plain.sum()])
        medians = map(statistics.median, zip(*rounds, strict=True))
        print(f"{family:26}" + "".join(f"{x:10.2f}" for x in medians), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--lengths", type=int, nargs="+", default=[8192, 65536], help="of the row")
    add("--heads", type=int, default=2, help="of queries, and of keys")
    add("--head-size", type=int, default=64, help="in bf16")
    add("--seconds", type=float, default=0.2, help="that each timing fills")
    add("--rounds", type=int, default=3, help="for rows of up to 16K; longer have one")
    args = parser.parse_args()
    for length in args.lengths:
        measure(length, args)


if __name__ == "__main__":
    main()
