"""The part that holds NCCL to its reserve, and times GEMMs beside a collective.

It does both again on the copy engines, which must deliver the same bytes.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from bench.processes import run
from bench.results import save


def judge(results: dict[str, Any]) -> bool:
    """Prints one run's figures, and says whether NCCL kept to the reserve."""
    for name, seconds in results["seconds"].items():
        print(f"{name}: {1e3 * seconds:.2f} ms")
    taken, reserved = results["taken_bytes"], results["reserved_bytes"]
    for name in taken:
        print(f"{name}: {taken[name] >> 20} MiB of {reserved[name] >> 20} reserved")
    return bool(taken["nccl"] <= reserved["nccl"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--gpus", type=int, required=True)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--patience", type=float, default=40)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    program = args.programs / "test" / "collective-bench"
    command = [program, args.target, args.gpus, 32 if args.small else 4096]
    results = json.loads(run(command, args.patience).splitlines()[-1])
    save(args.json, results)
    passed = judge(results)
    # A second run would count what NCCL keeps from the first as the driver's.
    passed &= results["taken_bytes"]["driver"] <= results["reserved_bytes"]["driver"]
    if "no_copy_engines" in results:
        print(f"The copy engines were not timed: {results['no_copy_engines']}")
        return int(not passed)
    print("On the copy engines:")
    passed &= judge(results["copy_engines"])
    if results["copy_engines"]["received"] != results["received"]:
        print("The copy engines delivered other bytes.")
        return 1
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
