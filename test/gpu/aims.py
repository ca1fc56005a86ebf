"""The project's aims for an H100, and whether a run's benchmarks meet them.

A figure is that of the fastest algorithm or plan, which `sprun measure` would choose.
A missed aim is a result, and fails no part.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from bench.masks import FAMILIES, Shape

STEP_SPEEDS = {"bf16": 1.25, "fp8": 1.6}
CAUSAL_TFLOPS = {"forward": 685, "backward": 560}
MAX_TILE_RATIO = 1.25

# A value, and the side or the case that gave it.
Figure = tuple[float, str]
MISSING = (None, None)


@dataclass
class Aim:
    name: str
    bound: float
    measured: float | None
    source: str | None
    is_upper_bound: bool = False

    def holds(self) -> bool | None:
        if self.measured is None:
            return None
        if self.is_upper_bound:
            return self.measured <= self.bound
        return self.measured >= self.bound


def list_step_aims(jobs: dict[str, dict]) -> Iterator[Aim]:
    dense = {name: job for name, job in jobs.items() if not job["has_experts"]}
    for name, job in (dense or {"any job": {}}).items():
        ratios = job.get("speed_ratios", {}).items()
        for dtype, bound in STEP_SPEEDS.items():
            own = [
                (x, side) for side, x in ratios if ("fp8" in side) == (dtype == "fp8")
            ]
            title = f"{dtype} step over PyTorch's bf16, {name}"
            yield Aim(title, bound, *max(own, default=MISSING))


def shape_of(case: dict) -> Shape:
    keys = ("rows", "length", "heads", "kv_heads", "head_size")
    return Shape(*(case[key] for key in keys))


def find_rate(case: dict, target: str, direction: str) -> Figure | None:
    rates = [
        (result[f"{direction}_tflops"], f"{side}, {case['family']}, {shape_of(case)}")
        for side, result in case["sides"].items()
        if side.partition("#")[0] == target
        and result["status"] == "passed"
        and f"{direction}_tflops" in result
    ]
    return max(rates, default=None)


def divide(top: Figure | None, bottom: Figure | None) -> Figure | None:
    return (top[0] / bottom[0], top[1]) if top and bottom else None


def find_tile_time(case: dict, direction: str) -> Figure | None:
    """In units that are the same for all the cases of one shape."""
    if not (rate := find_rate(case, "sm_90", direction)):
        return None
    pairs = case["visible_pairs"] / case["kept_tiles"]
    return pairs / rate[0], f"{rate[1]}, {direction}"


def judge_worst(
    name: str, bound: float, figures: list[Figure | None], is_upper_bound: bool = False
) -> Aim:
    """With a case missing, the worst is not known."""
    known = [figure for figure in figures if figure]
    if not known or len(known) < len(figures):
        return Aim(name, bound, *MISSING, is_upper_bound)
    return Aim(name, bound, *(max if is_upper_bound else min)(known), is_upper_bound)


def list_attention_aims(cases: list[dict]) -> Iterator[Aim]:
    def having(*families: str) -> list[dict]:
        return [case for case in cases if case["family"] in families]

    for direction, bound in CAUSAL_TFLOPS.items():
        rates = [find_rate(case, "sm_90", direction) for case in having("causal")[:1]]
        yield judge_worst(f"causal attention's TFLOP/s, {direction}", bound, rates)

    ratios = [
        divide(*(find_rate(case, side, "backward") for side in ("sm_80", "flash")))
        for case in having("unmasked", "causal")
        if case["head_size"] <= 128
    ]
    yield judge_worst("sm_80's backward rate over FlashAttention-2's", 1, ratios)

    unmasked = {shape_of(case): case for case in having("unmasked")}
    # The other shapes have no mask but the causal one.
    shapes = {shape_of(case) for case in having("sliding_window")}
    for family in list(FAMILIES)[1:]:
        ratios = [
            divide(*(find_tile_time(x, way) for x in (case, unmasked[shape_of(case)])))
            for case in having(family)
            if shape_of(case) in shapes
            for way in CAUSAL_TFLOPS
        ]
        name = f"a kept tile's time over an unmasked one's, {family}"
        yield judge_worst(name, MAX_TILE_RATIO, ratios, is_upper_bound=True)


def explain_no_verdict(results: dict) -> str | None:
    machine = results["parts"]["machine"].get("results", {})
    if results["emulated"] or results["small"]:
        return "an emulated or small run shows nothing about speed"
    if "H100" not in machine.get("gpu", {}).get("name", ""):
        return "the aims are for an H100"
    return None


def judge(results: dict) -> list[dict]:
    """An aim `holds` true or false, or null with a `reason`."""

    def part(name: str) -> dict:
        return results["parts"].get(name, {}).get("results", {})

    aims = [
        *list_step_aims(part("steps").get("jobs", {})),
        *list_attention_aims(part("attention").get("cases", [])),
    ]
    entries = []
    for aim in aims:
        reason = "not measured" if aim.measured is None else explain_no_verdict(results)
        verdict = (
            {"holds": None, "reason": reason} if reason else {"holds": aim.holds()}
        )
        entries.append({**asdict(aim), **verdict})
    return entries


def describe(aim: dict) -> str:
    verdict = aim.get("reason") or ("holds" if aim["holds"] else "MISSED")
    figure = "" if aim["measured"] is None else f"{aim['measured']:.3g}, "
    sign = "at most" if aim["is_upper_bound"] else "at least"
    return f"{aim['name']}: {figure}for {sign} {aim['bound']}: {verdict}"
