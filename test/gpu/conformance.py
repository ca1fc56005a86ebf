"""The parts that run the conformance suite, alone or under compute-sanitizer.

A fault on a GPU spoils its process, so the suite starts again after a failed test.
"""

import argparse
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.processes import FailedError, Process, StalledError, run
from bench.results import failed, save, skipped

from gpu.toolkit import find_program

SUITE = "Backends/Conformance"
COLLECTIVES = ("AllToAll", "AllGather", "ReduceScatter", "AllReduceOfAnyLength")
GPUS_FOR_COLLECTIVES = 3
# Short tests of kernels that use shared memory.
SHORT_TESTS = (
    "AttentionAtEdgeLengths",
    "AttentionByAlgorithm1AtEachSize",
    "AttentionWithNarrowerValues",
    "AttentionWithQueriesThatSeeNothing",
    "CrossEntropyAcrossRanks",
    "DeltaRuleWithWideHeads",
    "GroupedMatmulInBothLayouts",
    "GroupedWeightGradAndItsBias",
    "MatmulWithSwiGlu",
    "MatmulWithSwiGluGrad",
    "RmsNormGrad",
    "RmsNormOfAResidualSum",
    "SumsAndBiases",
)
MAX_HANGS = 2
MAX_LINES = 80


class Suite:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.program = args.programs / "test" / "unit-tests"
        self.tests: dict[str, dict] = {}
        self.findings: list[str] = []
        self.lock = threading.Lock()

    def keep(self, name: str, result: dict) -> None:
        with self.lock:
            self.tests[name] = result
            findings = self.findings[:MAX_LINES]
            save(self.args.json, {"tests": self.tests, "findings": findings})
            if result["status"] == "failed":
                print(f"{name} failed: {result['reason']}")

    def list_groups(self, target: str) -> list[list[str]]:
        """Attention is a group of its own, so that its hangs cost no other test."""
        command = [self.program, "--gtest_list_tests", f"--gtest_filter={SUITE}.*"]
        listing = run(command, self.args.patience, {"SPRUN_TEST_TARGETS": target})
        names = dict(re.findall(r"^  (\w+)/(\w+)", listing, re.MULTILINE))
        if missing := {*SHORT_TESTS, *COLLECTIVES} - names.keys():
            raise SystemExit(f"the suite has no {', '.join(sorted(missing))}")
        chosen = list(SHORT_TESTS if self.args.short else names)
        if self.args.gpus < GPUS_FOR_COLLECTIVES:
            reason = f"it needs {GPUS_FOR_COLLECTIVES} GPUs, not {self.args.gpus}"
            for test in COLLECTIVES:
                self.keep(f"{test}/{names[test]}", skipped(reason))
            chosen = [test for test in chosen if test not in COLLECTIVES]
        return [
            [f"{x}/{names[x]}" for x in chosen if x.startswith("Attention") == wanted]
            for wanted in (True, False)
        ]

    def start(self, names: list[str]) -> Process:
        chosen = ":".join(f"{SUITE}.{name}" for name in names)
        command = [self.program, "--gtest_color=no", f"--gtest_filter={chosen}"]
        if self.args.tool:
            options = ["--tool", self.args.tool, "--error-exitcode", 9]
            # sprun checks its own calls, and cuBLASLt makes some that may fail.
            options += ["--report-api-errors", "no", "--print-limit", 10]
            # The node is busy, and a hang is noticed here in any case.
            options += ["--launch-timeout", 0]
            command = [find_program("compute-sanitizer"), *options, *command]
        return Process(command, {"SPRUN_TEST_TARGETS": ",".join(self.args.targets)})

    def run_until_failure(self, waiting: list[str]) -> None:
        """Takes each test that ends off the list."""
        output, has_summary = [], False
        with self.start(waiting) as process:
            for line in process.lines(self.args.patience):
                output = [] if line.startswith("[ RUN") else [*output, line[:400]]
                if line.startswith("=========") and "COMPUTE-SANITIZER" not in line:
                    self.findings.append(line[:400])
                    has_summary |= "SUMMARY" in line
                end = re.search(rf"\[ +(OK|FAILED|SKIPPED) +\] {SUITE}\.([\w/]+)", line)
                if not end or end[2] not in waiting:
                    continue
                waiting.remove(end[2])
                text = "\n".join(output[:MAX_LINES])
                if end[1] == "FAILED":
                    return self.keep(end[2], failed(text))
                passed = {"status": "passed"}
                self.keep(end[2], passed if end[1] == "OK" else skipped(text))
            if waiting or (self.args.tool and not has_summary):
                raise FailedError(process.explain("it ended with no result"))

    def run_group(self, names: list[str]) -> None:
        waiting, hangs = list(names), 0
        while waiting and hangs < MAX_HANGS:
            try:
                self.run_until_failure(waiting)
            except FailedError as error:
                hangs += isinstance(error, StalledError)
                # A sanitizer's verdict comes after the last test.
                name = waiting.pop(0) if waiting else f"the exit after {names[-1]}"
                self.keep(name, failed(error))
        for name in waiting:
            self.keep(name, skipped(f"{MAX_HANGS} tests like it hung"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--targets", nargs="+", required=True)
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--tool", choices=["memcheck", "racecheck"])
    parser.add_argument("--short", action="store_true", help="only a few tests")
    parser.add_argument("--patience", type=float, default=30)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    suite = Suite(args)
    groups = [group for target in args.targets for group in suite.list_groups(target)]
    with ThreadPoolExecutor(len(groups)) as pool:
        list(pool.map(suite.run_group, groups))
    save(args.json, {"tests": suite.tests, "findings": suite.findings[:MAX_LINES]})

    print(*suite.findings[:MAX_LINES], sep="\n", end="\n" * bool(suite.findings))
    statuses = [result["status"] for result in suite.tests.values()]
    print(
        ", ".join(f"{statuses.count(x)} {x}" for x in ("passed", "failed", "skipped"))
    )
    return int("failed" in statuses)


if __name__ == "__main__":
    sys.exit(main())
