"""What a fault on a GPU costs the bundle, shown with programs that act one out."""

import argparse
import json
import os
import sys
from pathlib import Path

import pytest
from bench.attention import judge
from bench.processes import Process
from bench.tasks import run_tasks

from gpu.conformance import Suite
from gpu.runner import Part, Runner

ACTOR = r"""
import os, sys, time
for task in sys.argv[1:]:
    if task == "crash":
        sys.exit("illegal instruction")
    if task == "hang":
        time.sleep(600)
    print('{"status": "passed"}', flush=True)
"""
GTEST = r"""
import sys, time
is_spoilt = False
for name in sys.argv[-1].removeprefix("--gtest_filter=").split(":"):
    print(f"[ RUN      ] {name}", flush=True)
    if "Crash" in name:
        sys.exit("illegal instruction")
    if "Hang" in name:
        time.sleep(600)
    if "Race" in name:
        print("========= Error: Race reported")
    is_spoilt |= "Fault" in name
    print("[  FAILED  ]" if is_spoilt else "[       OK ]", name, "(1 ms)", flush=True)
if "--tool" in sys.argv:
    has_race = "Race" in sys.argv[-1]
    print(f"========= RACECHECK SUMMARY: {has_race:d} hazards displayed")
    sys.exit(9 * has_race)
"""
PATIENCE = 3


def write_program(path, source):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{sys.executable}\n{source}")
    path.chmod(0o755)


def make_suite(folder, tool=None):
    options = {"targets": ["sm_80"], "patience": PATIENCE, "json": None}
    return Suite(argparse.Namespace(programs=folder, tool=tool, **options))


def test_a_benchmark_goes_on_after_a_crash_and_not_after_a_hang():
    def start(tasks):
        return Process([sys.executable, "-c", ACTOR, *tasks])

    results = list(run_tasks(start, ["a", "crash", "b", "hang", "c"], PATIENCE))
    expected = ["passed", "failed", "passed", "failed", "skipped"]
    assert [result["status"] for result in results] == expected
    assert "illegal instruction" in results[1]["reason"]


@pytest.mark.parametrize(
    ("error", "repeatable", "status"),
    [
        (3e-3, True, "passed"),
        (3e-3, False, "failed"),
        (2e-2, True, "failed"),
        (None, True, "failed"),
    ],
)
def test_a_fast_wrong_kernel_fails(error, repeatable, status):
    assert judge({"sampled_error": error, "repeatable": repeatable})["status"] == status


def test_the_suite_starts_again_after_each_fault(tmp_path):
    write_program(tmp_path / "test/unit-tests", GTEST)
    suite = make_suite(tmp_path)
    suite.run_group(["A", "Fault", "B", "Crash", "Hang1", "C", "Hang2", "D"])
    assert {name: result["status"] for name, result in suite.tests.items()} == {
        **dict.fromkeys(["A", "B", "C"], "passed"),
        **dict.fromkeys(["Fault", "Crash", "Hang1", "Hang2"], "failed"),
        "D": "skipped",
    }


@pytest.mark.parametrize("test", ["Clean", "Race"])
def test_a_sanitizer_can_fail_tests_that_pass(tmp_path, monkeypatch, test):
    write_program(tmp_path / "compute-sanitizer", GTEST)
    monkeypatch.setenv("PATH", str(tmp_path))
    suite = make_suite(tmp_path, "racecheck")
    suite.run_group([test])
    has_failed = any(result["status"] == "failed" for result in suite.tests.values())
    assert has_failed == (test == "Race")
    assert any("Race reported" in line for line in suite.findings) == has_failed


def test_a_part_is_stopped_at_its_limit_and_keeps_its_results(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import subprocess, sys\n"
        "child = subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "open(sys.argv[-1], 'w').write(str(child.pid))\n"
        "child.wait()\n"
    )
    out, env = tmp_path / "results.json", {**os.environ, "PYTHONPATH": str(tmp_path)}
    Runner({}, out, tmp_path / "logs", env, 600).run(Part("slow", ["slow"], PATIENCE))
    results = json.loads(out.read_text())
    assert not results["finished"]
    assert "limit" in results["parts"]["slow"]["reason"]
    # An orphan that nothing has reaped has an empty command line.
    child = Path(f"/proc/{results['parts']['slow']['results']}/cmdline")
    assert not child.exists() or not child.read_bytes()
