"""FlashMask beside SDPA's cuDNN and flash kernels and FlexAttention, on one GPU.

Every side gets random bf16 data, and its time is the mean of calls in a row after a
warm-up. A visible pair counts as 4 D operations forward, and 10 D backward. The side
"sm_90#1" is that target's algorithm 1, in the passes that have one.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np

from bench.masks import MAX_PEER_HEAD_SIZE, Case, list_cases
from bench.processes import KEEP_FREED_MEMORY, Process, run
from bench.results import failed, save, skipped
from bench.tasks import run_tasks

PEERS = ("cudnn", "flash", "flex")
OPERATIONS_PER_PAIR = {"forward": 4, "backward": 10}
MAX_SAMPLED_ERROR = 1e-2
# A compilation is two kernels, which is less work than starting workers.
PEER_ENVIRONMENT = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
PEER_PATIENCE = 120


def judge(result: dict) -> dict:
    if "status" in result:
        return result
    error = result["sampled_error"]
    if error is None or not error < MAX_SAMPLED_ERROR:
        return {**result, **failed(f"the sampled error is {error}")}
    if result.get("repeatable") is False:
        return {**result, **failed("a second run gave other bits")}
    return {**result, "status": "passed"}


class Report:
    def __init__(self, cases: list[Case], path: Path | None) -> None:
        self.cases, self.path = cases, path
        self.entries = []
        for case in cases:
            copies, pairs = case.shape.rows * case.shape.heads, case.mask.pairs_by_tile
            self.entries.append(
                {
                    "family": case.family,
                    **asdict(case.shape),
                    "visible_pairs": copies * int(pairs.sum()),
                    "kept_tiles": copies * int(np.count_nonzero(pairs)),
                    "sides": {},
                }
            )

    def add(self, number: int, side: str, result: dict) -> None:
        case, entry = self.cases[number], self.entries[number]
        entry["sides"][side] = result = judge(result)
        unmasked = self.entries[self.cases.index(Case("unmasked", case.shape))]
        for direction, operations in OPERATIONS_PER_PAIR.items():
            key = f"{direction}_seconds"
            if key not in result:
                continue
            work = operations * case.shape.head_size * entry["visible_pairs"]
            result[f"{direction}_tflops"] = work / result[key] / 1e12
            if baseline := unmasked["sides"].get(side, {}).get(key):
                result[f"{direction}_tile_ratio"] = (
                    result[key]
                    / entry["kept_tiles"]
                    * unmasked["kept_tiles"]
                    / baseline
                )
        if result["status"] == "failed":
            print(f"{side} failed on {case.family}, {case.shape}: {result['reason']}")
        save(self.path, {"cases": self.entries})

    def has_failures(self) -> bool:
        results = (side for entry in self.entries for side in entry["sides"].values())
        return any(result["status"] == "failed" for result in results)

    def show(self) -> None:
        def pair(sides: dict, name: str, key: str, form: str) -> str:
            result = sides.get(name, {})
            values = [result.get(f"{way}_{key}") for way in OPERATIONS_PER_PAIR]
            text = "/".join("-" if x is None else format(x, form) for x in values)
            return f"{text + '!' * (result.get('status') == 'failed'):>11}"

        names = dict.fromkeys(x for entry in self.entries for x in entry["sides"])
        ours = [name for name in names if name not in PEERS]
        print(
            "TFLOP/s forward/backward, then a kept tile's time over an unmasked one's"
        )
        print(f"{'':24}" + "".join(f"{x:>11}" for x in (*ours, *PEERS, *ours)))
        for case, entry in zip(self.cases, self.entries, strict=True):
            if case.family == "unmasked":
                print(f"rows x length, heads/KV heads x size: {case.shape}")
            sides = entry["sides"]
            rates = [pair(sides, name, "tflops", ".0f") for name in (*ours, *PEERS)]
            ratios = [pair(sides, name, "tile_ratio", ".2f") for name in ours]
            print(f"{case.family:24}" + "".join(rates + ratios))


def explain_omission(args: argparse.Namespace, side: str, case: Case) -> str | None:
    if side in PEERS and case.shape.head_size > MAX_PEER_HEAD_SIZE:
        return "its heads are too wide"
    is_common = case.is_plain and case.shape.head_size <= 128
    if args.brief and (side == "flex" or (side in args.targets[1:] and not is_common)):
        return "--brief leaves it out"
    return None


def choose_cases(args: argparse.Namespace, report: Report, side: str) -> list[int]:
    """Reports the others as skipped."""
    chosen = []
    for number, case in enumerate(report.cases):
        if reason := explain_omission(args, side, case):
            report.add(number, side, skipped(reason))
        else:
            chosen.append(number)
    return chosen


def peer_command(args: argparse.Namespace, *words: object) -> list[object]:
    small = ["--small"] * args.small
    return [sys.executable, "-m", "bench.attention_peers", *small, *words]


def time_target(args: argparse.Namespace, report: Report, target: str) -> None:
    program = args.programs / "test" / "attention-bench"
    with tempfile.TemporaryDirectory() as folder:
        numbers, tasks = choose_cases(args, report, target), []
        for number in numbers:
            case = report.cases[number]
            s, file = case.shape, Path(folder, f"{number}.mask")
            np.tile(case.mask.planes, (s.rows, 1, 1)).tofile(file)
            tasks.append([f"{s.heads},{s.kv_heads},{s.head_size},{s.rows}", file])

        def start(rest: list) -> Process:
            words = [word for task in rest for word in task]
            return Process([program, target, args.seconds, *words], KEEP_FREED_MEMORY)

        results = run_tasks(start, tasks, args.patience)
        for number, result in zip(numbers, results, strict=True):
            others = result.pop("other_algorithms", [])
            report.add(number, target, result)
            for algorithm, other in enumerate(others, start=1):
                report.add(number, f"{target}#{algorithm}", other)


def time_peers(args: argparse.Namespace, report: Report) -> None:
    def start(rest: list) -> Process:
        words = [f"{peer}:{number}" for peer, number in rest]
        command = peer_command(args, "--seconds", args.seconds, *words)
        return Process(command, PEER_ENVIRONMENT)

    tasks = [(peer, x) for peer in PEERS for x in choose_cases(args, report, peer)]
    results = run_tasks(start, tasks, PEER_PATIENCE)
    for (peer, number), result in zip(tasks, results, strict=True):
        report.add(number, peer, result)


def fill_cache(args: argparse.Namespace) -> None:
    count = max(1, len(os.sched_getaffinity(0)) // 2)

    def compile_share(index: int) -> str:
        command = peer_command(args, "--share", index, count)
        return run(command, PEER_PATIENCE, PEER_ENVIRONMENT)

    with ThreadPoolExecutor(count) as pool:
        output = "\n".join(pool.map(compile_share, range(count)))
    if '"status": "failed"' in output:
        raise SystemExit(output)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--targets", nargs="+", default=["sm_90", "sm_80"], help="of spcc's")
    add("--seconds", type=float, default=0.2, help="that each timing fills")
    add("--patience", type=float, default=30, help="seconds until a case has hung")
    add("--small", action="store_true", help="sizes for an emulator")
    add("--brief", action="store_true", help="no flex; fewer cases after one target")
    add("--prepare", action="store_true", help="only fill PyTorch's compiler cache")
    add("--programs", type=Path, default=Path("build"), help="the build's folder")
    add("--json", type=Path, help="also write the results here")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    if args.prepare:
        fill_cache(args)
        return 0
    report = Report(list_cases(args.small), args.json)
    # A run that is cut off has the comparison that matters most.
    time_target(args, report, args.targets[0])
    time_peers(args, report)
    for target in args.targets[1:]:
        time_target(args, report, target)
    report.show()
    return int(report.has_failures())


if __name__ == "__main__":
    sys.exit(main())
