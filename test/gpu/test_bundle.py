"""The bundle builds and runs from its own folder, at small sizes on the emulator."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from bench.masks import FAMILIES

from harness.programs import BIN, ROOT

TARGETS = ["sm_90", "sm_80"]


@pytest.fixture(scope="module")
def settings():
    """How the project's own build was configured."""
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    settings = dict(re.findall(r"^(\w+):\w+=(.*)$", cache, re.MULTILINE))
    if settings["SPRUN_WITH_CUDA"] != "ON":
        pytest.skip("this build has no CUDA backend")
    return settings


def toolchain_of(settings):
    return Path(settings["CMAKE_CXX_COMPILER"]).parents[1]


@pytest.fixture(scope="module")
def bundle(settings, tmp_path_factory):
    made = tmp_path_factory.mktemp("bundle") / "made"
    maker = [sys.executable, ROOT / "test/gpu/make_bundle.py", made]
    subprocess.run(
        [*maker, "--toolchain", toolchain_of(settings)],
        env={**os.environ, "PYTHONPATH": str(ROOT / "test")},
        check=True,
    )
    return made.rename(made.with_name("moved"))


def run_bundle(bundle, out, *words, env=None, gpus=1):
    emulator = [BIN / "sp-emulate", "--devices", str(gpus)]
    options = ["--small", "--seconds", "3000", "--out", out]
    result = subprocess.run(
        [*emulator, sys.executable, bundle / "run.py", *options, *words],
        env={**os.environ, "PYTHONPATH": "", **(env or {})},
    )
    results = json.loads(out.read_text())
    assert results["finished"]
    assert result.returncode == (0 if results["passed"] else 1)
    return results


@pytest.fixture(scope="module")
def results(settings, bundle):
    """Compiles the runtime and CUDA again, so the tests that use it are long."""
    toolchain = toolchain_of(settings)
    env = {
        "PATH": f"{toolchain}/bin:{os.environ['PATH']}",
        "CXX": settings["CMAKE_CXX_COMPILER"],
        "CUDAHOSTCXX": settings["CMAKE_CXX_COMPILER"],
        "CUDACXX": settings["CMAKE_CUDA_COMPILER"],
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_CUDA_COMPILER_LAUNCHER": "ccache",
        "CCACHE_DIR": str(toolchain.with_name("ccache")),
        "CCACHE_BASEDIR": str(bundle),
        "CCACHE_SLOPPINESS": "pch_defines,time_macros",
    }
    return run_bundle(bundle, bundle.with_name("results.json"), env=env)


def statuses(entries):
    return {name: entry["status"] for name, entry in entries.items()}


@pytest.mark.long
def test_every_part_passes_or_says_why_it_cannot_run(results):
    assert results["emulated"] and results["small"]
    assert statuses(results["parts"]) == {
        "machine": "passed",
        "build": "passed",
        "conformance": "passed",
        "parity": "passed",
        "attention": "passed",
        "generated": "passed",
        "grouped": "passed",
        "recurrent": "passed",
        "steps": "passed",
        "collectives": "skipped",
        "memcheck": "skipped",
        "racecheck": "skipped",
        "prepare-attention": "skipped",
        "prepare-steps": "skipped",
    }
    assert "real GPU" in results["parts"]["memcheck"]["reason"]
    assert results["parts"]["machine"]["results"]["gpu"]["targets"] == TARGETS


@pytest.mark.long
def test_the_build_takes_its_libraries_from_the_bundle(results, bundle):
    cache = (bundle / "build/CMakeCache.txt").read_text()
    names = "CLI11|flatbuffers|fmt|GTest|nlohmann_json|simdjson|XXHASH_INCLUDE|yaml-cpp"
    folders = re.findall(rf"^(?:{names})_DIR:PATH=(.*)$", cache, re.MULTILINE)
    assert len(folders) == len(names.split("|"))
    assert all(Path(folder).is_relative_to(bundle) for folder in folders)


@pytest.mark.long
def test_nothing_runs_beside_a_benchmark(results):
    parts = [part for part in results["parts"].values() if "started" in part]
    benchmarks = ["attention", "steps", "generated", "grouped", "recurrent"]
    for name in benchmarks:
        start = results["parts"][name]["started"]
        earlier = [part for part in parts if part["started"] < start]
        assert all(round(p["started"] + p["seconds"], 1) <= start for p in earlier)
    assert list(results["parts"])[-len(benchmarks) :] == benchmarks


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_checks_cover_each_target(results, target):
    tests = results["parts"]["conformance"]["results"]["tests"]
    assert tests[f"AttentionAtEdgeLengths/{target}_BF16"]["status"] == "passed"
    assert "3 GPUs" in tests[f"AllToAll/{target}_BF16"]["reason"]
    cases = results["parts"]["parity"]["results"]["cases"]
    for name in ("heads-of-64", "heads-of-128", "gpt_oss-lm"):
        errors = cases[f"small-{name}/{target}"]["gradient_errors"]
        assert 0 < max(errors.values()) < 5e-2


@pytest.fixture(scope="module")
def timings(bundle, tmp_path_factory):
    """The parts that the aims depend on, with the programs of this build."""
    work = tmp_path_factory.mktemp("timings")
    words = ["--only", "attention", "steps", "--programs", BIN.parent, "--work", work]
    results = run_bundle(bundle, work / "results.json", *words)
    assert results["passed"]
    return results


@pytest.mark.long
def test_attention_has_every_family_beside_its_peers(timings):
    cases = timings["parts"]["attention"]["results"]["cases"]
    assert {case["family"] for case in cases} == FAMILIES.keys()
    both = ["forward", "backward"]
    ways = {"sm_90": both, "sm_90#1": both[:1], "sm_80": both, "sm_80#1": both[1:]}
    for case in cases:
        sides = case["sides"]
        work = case["visible_pairs"] * case["head_size"] / 1e12
        for name, directions in ways.items():
            ours = sides[name]
            assert 0 < ours["sampled_error"] < 1e-2
            assert [x for x in both if ours.get(f"{x}_tile_ratio")] == directions
            if "backward" in directions:
                done = ours["backward_tflops"] * ours["backward_seconds"]
                assert ours["repeatable"] and done == pytest.approx(10 * work)
        assert sides["flex"]["status"] == "passed"
        assert sides["cudnn"]["status"] == "skipped"


@pytest.mark.long
def test_grouped_gemms_are_timed_beside_pytorch(bundle, tmp_path):
    words = ["--only", "grouped", "--programs", BIN.parent, "--work", tmp_path]
    part = run_bundle(bundle, tmp_path / "results.json", *words)["parts"]["grouped"]
    assert part["status"] == "passed"
    (case,) = part["results"]["cases"].values()
    for side in (*TARGETS, "torch"):
        assert all(min(times) > 0 for times in case["seconds"][side].values())
    assert 0 < case["sampled_error"] < 1e-2


@pytest.mark.long
def test_the_delta_rule_is_timed_beside_a_peer(bundle, tmp_path):
    words = ["--only", "recurrent", "--programs", BIN.parent, "--work", tmp_path]
    part = run_bundle(bundle, tmp_path / "results.json", *words)["parts"]["recurrent"]
    assert part["status"] == "passed"
    (case,) = part["results"]["cases"].values()
    assert case["seconds"].keys() == {TARGETS[0], "transformers"}
    assert all(min(times) > 0 for times in case["seconds"][TARGETS[0]].values())
    assert 0 < case["sampled_error"] < 1e-2


@pytest.mark.long
def test_all_sides_of_a_step_do_the_same_work(timings):
    steps = timings["parts"]["steps"]["results"]
    assert [list(job["speed_ratios"]) for job in steps["jobs"].values()] == [
        ["sprun, bf16", "sprun, fp8", "sprun, fused"],
        ["sprun, bf16", "sprun, fp8"],
        ["sprun, bf16"],
    ]
    for job in steps["jobs"].values():
        expected = job["sides"]["eager, SDPA"]["losses"]
        assert expected[-1] < expected[0] - 2e-2
        assert "torch.compile, SDPA" in job["sides"]
        for name, side in job["sides"].items():
            assert side["losses"] == pytest.approx(expected, abs=2e-3), name
    assert any(line.startswith("flash_mask") for line in steps["profile"]["table"])
    winners = steps["measure"]["device"]["winners"]
    assert any(key.startswith("flash_mask ") for key in winners)


@pytest.mark.long
def test_every_aim_has_a_figure_and_no_emulated_verdict(timings):
    assert len(timings["aims"]) == 2 * 2 + 3 + len(FAMILIES) - 1
    for aim in timings["aims"]:
        assert aim["measured"] > 0 and aim["holds"] is None
        assert "emulated" in aim["reason"]


@pytest.mark.long
@pytest.mark.parametrize(("channels", "status"), [("16", "passed"), ("32", "failed")])
def test_nccl_is_held_to_its_reserve(bundle, tmp_path, channels, status):
    words = ["--only", "collectives", "--programs", BIN.parent, "--work", tmp_path]
    out, env = tmp_path / "results.json", {"NCCL_MAX_CTAS": channels}
    part = run_bundle(bundle, out, *words, env=env, gpus=3)["parts"]["collectives"]
    assert part["status"] == status
    assert len(part["results"]["copy_engines"]["seconds"]) == 6


def test_a_fallback_fails_parity(bundle, tmp_path):
    words = ["--only", "parity", "--targets", "sm_80"]
    words += ["--programs", BIN.parent, "--work", tmp_path]
    out, env = tmp_path / "results.json", {"SP_EMULATE_NO_GRAPHS": "1"}
    parity = run_bundle(bundle, out, *words, env=env)["parts"]["parity"]
    assert parity["status"] == "failed"
    assert "cannot make a CUDA graph" in parity["log_tail"][-1]


def test_a_failing_part_stops_no_other(bundle, tmp_path):
    programs = tmp_path / "programs"
    programs.mkdir()
    (programs / "bin").symlink_to(BIN)
    words = ["--only", "conformance", "parity", "--targets", "sm_80"]
    words += ["--programs", programs, "--work", tmp_path]
    parts = run_bundle(bundle, tmp_path / "results.json", *words)["parts"]
    assert statuses(parts) == {
        "machine": "passed",
        "build": "skipped",
        "conformance": "failed",
        "parity": "passed",
    }
    assert "unit-tests" in parts["conformance"]["log_tail"][-1]
