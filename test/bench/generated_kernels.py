"""SwiGLU and RMSNorm: the kernels that spcc generates, beside the hand-written ones.

Each side is a plan with the two ops between thin linear layers. The sides take turns,
and each op's time is read from a trace of one step.
"""

import argparse
import json
import math
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from bench.processes import FailedError, run
from bench.results import save
from bench.turns import describe, describe_ratio
from harness.programs import BIN, flags, write_lines

SIDES = {
    "hand-written": """
      %normed = graph.rms_norm %x, %gain {epsilon = 1.0e-5}
        : (!wide, !gain) -> !wide loc("RMSNorm")
      LINEARS
      %y = graph.swiglu %gate, %up : (!units, !units) -> !units loc("SwiGLU")""",
    "generated": """
      %squares = graph.map %x : (!wide) -> !wide {
      ^bb0(%a: f32):
        %r = arith.mulf %a, %a : f32
        graph.yield %r : f32
      } loc("RMSNorm")
      %total = graph.sum %squares : (!wide) -> !one loc("RMSNorm")
      %scale = graph.map %total : (!one) -> !one {
      ^bb0(%t: f32):
        %width = arith.constant WIDTH.0 : f32
        %epsilon = arith.constant 1.0e-5 : f32
        %mean = arith.divf %t, %width : f32
        %safe = arith.addf %mean, %epsilon : f32
        %r = math.rsqrt %safe : f32
        graph.yield %r : f32
      } loc("RMSNorm")
      %normed = graph.map %x, %scale, %gain : (!wide, !one, !gain) -> !wide {
      ^bb0(%a: f32, %s: f32, %g: f32):
        %unit = arith.mulf %a, %s : f32
        %r = arith.mulf %unit, %g : f32
        graph.yield %r : f32
      } loc("RMSNorm")
      LINEARS
      %y = graph.map %gate, %up : (!units, !units) -> !units {
      ^bb0(%g: f32, %u: f32):
        %one = arith.constant 1.0 : f32
        %minus = arith.negf %g : f32
        %odds = math.exp %minus : f32
        %all = arith.addf %one, %odds : f32
        %silu = arith.divf %g, %all : f32
        %r = arith.mulf %silu, %u : f32
        graph.yield %r : f32
      } loc("SwiGLU")""",
}
# Tokens, the norm's width and SwiGLU's. The widths are Llama-3.1-8B's.
SIZES = {"gpu": (8192, 4096, 14336), "cpu": (2048, 4096, 14336), "small": (16, 512, 96)}


def write_linear(result: str, operand: str, types: tuple[str, str], shape: str) -> str:
    weight = f"tensor<{shape.replace(', ', 'x')}xf32>"
    return f"""
      %w_{result} = graph.parameter <"{result}" [{shape}], deviation = 0.1> ["o", "i"]
        : {weight}
      %{result} = graph.linear %{operand}, %w_{result}
        : (!{types[0]}, {weight}) -> !{types[1]}"""


def write_graph(side: str, width: int, units: int) -> str:
    linears = write_linear("thin", "normed", ("wide", "thin"), f"16, {width}")
    for name in ("gate", "up"):
        linears += write_linear(name, "thin", ("thin", "units"), f"{units}, 16")
    return f"""
      !ids = tensor<?x?xi32>
      !targets = tensor<?x?x!graph.targets>
      !one = tensor<?x?x1xf32>
      !thin = tensor<?x?x16xf32>
      !wide = tensor<?x?x{width}xf32>
      !units = tensor<?x?x{units}xf32>
      !gain = tensor<{width}xf32>
      !table = tensor<64x16xf32>
      graph.program @forward {{
      %tokens = graph.input tokens : !ids
      %targets = graph.input targets : !targets
      %table = graph.parameter <"table" [64, 16], deviation = 0.1> ["v", "i"] : !table
      %gain = graph.parameter <"gain" [{width}], mean = 1.0> ["i"] : !gain
      %first = graph.embedding %table, %tokens : (!table, !ids) -> !thin
      {write_linear("x", "first", ("thin", "wide"), f"{width}, 16")}
      {SIDES[side].replace("LINEARS", linears).replace("WIDTH", str(width))}
      {write_linear("last", "y", ("units", "thin"), f"16, {units}")}
      %loss, %slots = graph.linear_cross_entropy %last, %table, %targets
        : (!thin, !table, !targets) -> (tensor<f32>, tensor<?x?xf32>)
      graph.output "loss" %loss : tensor<f32> }}"""


def choose_size(target: str, small: bool) -> str:
    return "small" if small else "cpu" if target == "cpu" else "gpu"


def find_plan(folder: Path, side: str, target: str, small: bool) -> Path:
    return folder / f"{side}-{choose_size(target, small)}-{target}.plan"


def compile_plans(spcc: Path, folder: Path, target: str, small: bool) -> None:
    tokens, width, units = SIZES[choose_size(target, small)]
    for side in SIDES:
        plan = find_plan(folder, side, target, small)
        plan.with_suffix(".mlir").write_text(write_graph(side, width, units))
        options = flags(plan=plan, seq_len=tokens, target=target, dtype="bf16")
        run([spcc, plan.with_suffix(".mlir"), *options], patience=300)


def trace_step(args: argparse.Namespace, plan: Path, work: Path) -> tuple[dict, float]:
    """Each op's microseconds in each direction, and the norm of the gradients."""
    tokens = SIZES[choose_size(args.target, args.small)][0]
    record = {"input_ids": [index % 61 for index in range(tokens)]}
    options = flags(
        data=write_lines(work / "data.jsonl", [record] * 2),
        init="random",
        global_batch=1,
        out=work / "out",
        overwrite=True,
        trace=work / "trace.json",
    )
    run([args.programs / "bin/sprun", "train", plan, *options], args.patience)
    times: dict[str, float] = defaultdict(float)
    for event in json.loads((work / "trace.json").read_text())["traceEvents"]:
        if (op := event["args"].get("layer")) in ("RMSNorm", "SwiGLU"):
            direction = "backward" if f"{op} forward" in times else "forward"
            times[f"{op} {direction}"] += max(event["dur"], 1)
    first = (work / "out/metrics.jsonl").read_text().splitlines()[0]
    return times, json.loads(first)["grad_norm"]


def measure(args: argparse.Namespace, work: Path) -> dict[str, dict[str, list[float]]]:
    if not args.plans:
        compile_plans(args.programs / "bin/spcc", work, args.target, args.small)
    results: dict = defaultdict(lambda: defaultdict(list))
    for _ in range(args.rounds):
        norms = []
        for side in SIDES:
            plan = find_plan(args.plans or work, side, args.target, args.small)
            times, norm = trace_step(args, plan, work)
            norms.append(norm)
            for name, microseconds in times.items():
                results[name][side].append(microseconds)
        if not math.isclose(*norms, rel_tol=2e-2):
            raise FailedError(f"the two sides' gradient norms differ: {norms}")
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=BIN.parent)
    parser.add_argument("--plans", type=Path, help="use these; do not compile")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--patience", type=float, default=60)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        results = measure(args, Path(work))
    save(args.json, {"microseconds": results})
    print(f"{'microseconds':18}{'hand-written':26}{'generated':26}share of its speed")
    for name, sides in sorted(results.items()):
        theirs, ours = (sides[side] for side in SIDES)
        print(
            f"{name:18}{describe(theirs, 0):26}{describe(ours, 0):26}"
            f"{describe_ratio(theirs, ours)}"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
