"""The part that holds NCCL to its reserve, and times GEMMs beside a collective."""

import argparse
import json
import sys
from pathlib import Path

from bench.processes import run
from bench.results import save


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
    for name, seconds in results["seconds"].items():
        print(f"{name}: {1e3 * seconds:.2f} ms")
    taken, reserved = results["taken_bytes"], results["reserved_bytes"]
    for name in taken:
        print(f"{name}: {taken[name] >> 20} MiB of {reserved[name] >> 20} reserved")
    return int(any(taken[name] > reserved[name] for name in taken))


if __name__ == "__main__":
    sys.exit(main())
