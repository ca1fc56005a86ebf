"""Builds spcc's runtime on this GPU node, checks it, and times it beside PyTorch.

The build, the checks and PyTorch's compilations overlap. Then each benchmark has the
node to itself. A part that fails stops no other, and makes the exit status 1.
"""

import argparse
import json
import math
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

from gpu import aims
from gpu.runner import Part, Runner
from gpu.toolkit import ROOT, find_program, is_emulated, list_library_folders

TARGETS = ["sm_90", "sm_80"]
CHECKS = ["conformance", "memcheck", "racecheck", "parity"]
# Those that the aims depend on come first.
BENCHMARKS = ["attention", "steps", "generated", "grouped", "recurrent"]
PARTS = ["build", *CHECKS, "collectives", *BENCHMARKS]
DEFAULT_SECONDS = 470


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run.py", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default="results.json", help="default: %(default)s")
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="these, and the build")
    add("--targets", nargs="+", choices=TARGETS, help="default: all that the GPU runs")
    add("--small", action="store_true", help="small sizes, as for an emulator")
    add("--programs", type=Path, help="use this bin/, lib/ and test/; do not build")
    add(
        "--work",
        type=Path,
        default=ROOT / "build",
        help="for the build, weights, caches and logs; default: build/ in the bundle",
    )
    add(
        "--seconds",
        type=float,
        default=DEFAULT_SECONDS,
        help="the whole run's limit; more than %(default)s stretches each part's too, "
        "and leaves out no comparison",
    )
    args = parser.parse_args()
    args.work = args.work.resolve()
    args.programs = args.programs and args.programs.resolve()
    if not 0 < args.seconds < math.inf:
        parser.error("--seconds must be a positive number")
    if args.out.is_dir():
        parser.error(f"--out {args.out} is a folder. Name a file.")
    return args


def make_environment(args: argparse.Namespace) -> dict[str, str]:
    env = {
        **os.environ,
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(args.work / "inductor"),
    }

    def prepend(name: str, folders: list[Path]) -> None:
        env[name] = os.pathsep.join(map(str, filter(None, [*folders, env.get(name)])))

    prepend("PYTHONPATH", [ROOT / "test"])
    if args.programs:
        prepend("LD_LIBRARY_PATH", list_library_folders())
    # Without bytecode, each of many processes would take several times as long to
    # import PyTorch, and its own folder may be read-only.
    torch = find_spec("torch")
    if torch and torch.cached and not Path(torch.cached).exists():
        env["PYTHONPYCACHEPREFIX"] = str(args.work / "bytecode")
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    return env


def explain_no_sanitizer() -> str | None:
    if is_emulated():
        return "compute-sanitizer needs a real GPU"
    if not find_program("compute-sanitizer"):
        return "there is no compute-sanitizer on the PATH or beside nvcc"
    return None


def define_parts(args: argparse.Namespace, gpu: dict) -> dict[str, Part]:
    # Where the GPU could not be described, the parts try anyway and say more.
    targets = args.targets or gpu.get("targets", TARGETS)
    stretch = max(1, args.seconds / DEFAULT_SECONDS)
    small = ["--small"] * args.small
    brief = ["--brief"] * (stretch == 1)
    programs = ["--programs", args.programs or args.work]
    plans = ["--plans", args.work / "plans"]

    def patience(seconds: float) -> list[object]:
        return ["--patience", seconds * stretch]

    suite = ["gpu.conformance", *programs, "--gpus", gpu.get("count", 1)]
    whole_suite = [*suite, "--targets", *targets, *["--short"] * args.small]
    memcheck = [*whole_suite, "--tool", "memcheck", *patience(45)]
    racecheck = [*suite, "--targets", "sm_80", "--short", "--tool", "racecheck"]
    parity = ["gpu.parity", *programs, *plans, *small, "--targets", *targets]
    attention = ["bench.attention", *programs, *small, "--targets", *targets]
    attention += [*brief, *patience(25), *["--seconds", 0] * is_emulated()]
    steps = ["bench.train_step", *programs, *plans, *small, "--target", targets[0]]
    steps += ["--work", args.work / "steps", *brief]
    steps += ["--steps", 2 if args.small else 4 if brief else 8]
    generated = ["bench.generated_kernels", *programs, *plans, *small]
    generated += ["--target", targets[0], "--rounds", 1 if args.small else 3]
    grouped = ["bench.grouped_gemm", *programs, *small, "--targets", *targets]
    grouped += ["--rounds", 1, "--seconds", 0 if is_emulated() else 0.1]
    # Both targets have the same recurrent kernels.
    recurrent = ["bench.delta_rule", *programs, *small, "--target", targets[0]]
    recurrent += ["--rounds", 1, "--seconds", 0 if is_emulated() else 0.1]
    gpus = gpu.get("count", 1)
    collectives = ["gpu.collectives", *programs, *small, "--target", targets[0]]
    collectives += ["--gpus", gpus, *patience(40)]
    needs_peers = None if gpus > 1 else "it needs 2 GPUs"

    sanitizer = {"skip_reason": explain_no_sanitizer()}
    preparation = {"has_results": False, "is_background": True}
    if is_emulated():
        preparation["skip_reason"] = "PyTorch compiles kernels only for a real GPU"
    flex = {"skip_reason": "a brief run has no FlexAttention"} if brief else {}
    build = {
        "has_results": False,
        "skip_reason": args.programs and "--programs is given",
    }
    parts = [
        Part("build", ["gpu.build_runtime", args.work], 240, **build),
        Part("prepare-attention", [*attention, "--prepare"], 160, **preparation | flex),
        Part("prepare-steps", [*steps, "--prepare"], 160, **preparation),
        Part("conformance", [*whole_suite, *patience(25)], 80),
        Part("memcheck", memcheck, 90, **sanitizer),
        Part("racecheck", [*racecheck, *patience(60)], 80, **sanitizer),
        Part("parity", [*parity, *patience(30)], 90),
        Part("collectives", collectives, 45, skip_reason=needs_peers),
        Part("attention", attention, 200),
        Part("generated", [*generated, *patience(20)], 40),
        Part("grouped", [*grouped, *patience(20)], 45),
        Part("recurrent", [*recurrent, *patience(25)], 90),
        Part("steps", [*steps, *patience(40)], 240),
    ]
    for part in parts:
        part.limit *= stretch
    return {part.name: part for part in parts}


def main() -> int:
    args = parse_arguments()
    header = {
        **json.loads((ROOT / "bundle.json").read_text()),
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "emulated": is_emulated(),
        "small": args.small,
    }
    env = make_environment(args)
    runner = Runner(header, args.out, args.work / "logs", env, args.seconds)
    shutil.unpack_archive(ROOT / "plans.zip", args.work / "plans")
    machine = runner.run(Part("machine", ["gpu.machine"], 60))
    parts = define_parts(args, machine.get("results", {}).get("gpu", {}))

    benchmarks = [name for name in BENCHMARKS if name in args.only]
    with ThreadPoolExecutor(len(parts)) as pool:
        preparations = filter(None, (parts.get(f"prepare-{x}") for x in benchmarks))
        futures = [pool.submit(runner.run, part) for part in preparations]
        runner.run(parts["build"])
        futures += [pool.submit(runner.run, parts[x]) for x in CHECKS if x in args.only]
        for future in futures:
            future.result()
    if "collectives" in args.only:
        runner.run(parts["collectives"])
    for name in benchmarks:
        runner.run(parts[name])
    if {"attention", "steps"} & set(benchmarks):
        runner.results["aims"] = verdicts = aims.judge(runner.results)
        print("==> aims", *map(aims.describe, verdicts), sep="\n")
    return 0 if runner.finish() else 1
