"""train_step.py on a GPU: sprun, then PyTorch, from the same weights and tokens.

Either side fills most of the GPU's memory, so they cannot take turns. PyTorch is in
bf16, both eager and compiled, and every plan is compared with the fastest of those.
"""

import argparse
import json
import math
import re
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from bench.processes import FailedError, Process, run
from bench.results import failed, save
from bench.step_jobs import Job, compile_plans, list_jobs, make_config
from bench.tasks import run_tasks
from harness.models import make_records
from harness.programs import BIN, flags, write_lines

OPTIMIZER = {"lr": 1e-4, "weight_decay": 0.1}
WARMUP_STEPS = 2
PROFILED_STEPS = 3

# Each one's attention, and whether it is compiled.
PEERS = {
    "torch.compile, SDPA": ("by_document", True),
    "torch.compile, flex": ("by_blocks", True),
    "eager, SDPA": ("by_document", False),
}
PEER_COMMAND = [sys.executable, "-m", "bench.gpu_peer"]
PEER_ENVIRONMENT = {
    # Near the GPU's capacity, fragments would make it free and allocate each step.
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
    "TORCHINDUCTOR_COMPILE_THREADS": "4",
}
PEER_PATIENCE = 150


def time_steps(process: Process, count: int, patience: float) -> dict:
    """By the line that sprun prints as each step ends."""
    times, losses = [time.perf_counter()], []
    for line in process.lines(patience):
        if step := re.match(r"step.*? loss (\S+)", line):
            times.append(time.perf_counter())
            losses.append(float(step[1]))
        if len(losses) == count:
            seconds = [end - start for start, end in pairwise(times)]
            return {"status": "passed", "step_seconds": seconds, "losses": losses}
    raise FailedError(process.explain("it ended early"))


def add_rate(job: Job, result: dict) -> dict:
    if result["status"] != "passed":
        return result
    if not all(map(math.isfinite, result["losses"])):
        return failed(f"its losses are {result['losses']}")
    seconds = result["step_seconds"][WARMUP_STEPS:]
    rate = job.tokens / statistics.median(seconds)
    return {**result, "step_seconds": seconds, "tokens_per_second": rate}


class Comparison:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work = args, work
        self.jobs = list_jobs(args.small)
        self.plans = args.plans or work
        self.sprun = args.programs / "bin" / "sprun"
        self.steps = WARMUP_STEPS + args.steps
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        # On the CPU the graphs are only traced, since its times mean nothing here.
        self.backend = "inductor" if self.device == "cuda" else "aot_eager"
        work.mkdir(parents=True, exist_ok=True)
        for job in self.jobs:
            vocabulary = make_config(job, args.small).vocab_size
            records = make_records(job.documents * job.rows, vocabulary)
            write_lines(work / f"{job.name}.jsonl", records)

    def model_of(self, job: Job) -> Path:
        size = "small" if self.args.small else "full"
        return self.work / f"{size}-{'mixture' if job.has_experts else 'model'}"

    def make_weights(self) -> None:
        for job in self.jobs:
            if self.model_of(job).exists():
                continue
            torch.manual_seed(0)
            with torch.device(self.device):
                config = make_config(job, self.args.small)
                model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
            draft = self.work / "draft-model"
            model.cpu().save_pretrained(draft)
            draft.rename(self.model_of(job))
            torch.cuda.empty_cache()

    def common_flags(self, job: Job, steps: int) -> list[str]:
        return flags(data=self.work / f"{job.name}.jsonl", steps=steps, **OPTIMIZER)

    def plan_of(self, job: Job, variant: str) -> Path:
        return job.find_plan(self.plans, self.args.target, variant)

    def start_sprun(self, job: Job, variant: str, steps: int, *words: str) -> Process:
        own = flags(
            weights=self.model_of(job), out=self.work / "out", schedule="constant"
        )
        command = [self.sprun, "train", self.plan_of(job, variant), "--overwrite"]
        return Process([*command, *self.common_flags(job, steps), *own, *words])

    def list_peers(self, job: Job) -> list[str]:
        # Rows of one document need no mask, and there SDPA is the faster. FlexAttention
        # has no backward pass on the CPU.
        wants_flex = job.is_packed and self.device == "cuda" and not self.args.brief
        return [x for x in PEERS if wants_flex or PEERS[x][0] != "by_blocks"]

    def peer_task(self, job: Job, peer: str, model: Path, steps: int) -> str:
        attention, is_compiled = PEERS[peer]
        own = flags(rows=job.rows, device=self.device, attention=attention)
        own += flags(compile=self.backend) * is_compiled
        own += flags(activation_budget=job.activation_budget)
        own += flags(experts="grouped_mm") * job.has_experts
        return shlex.join([str(model), *self.common_flags(job, steps), *own])

    def prepare(self) -> None:
        """Makes the weights, while models of one layer fill the compiler's cache."""

        def fill_cache(job: Job) -> None:
            config = self.work / f"{job.name}-one-layer.json"
            make_config(job, self.args.small, num_hidden_layers=1).to_json_file(config)
            peers = [peer for peer in self.list_peers(job) if PEERS[peer][1]]
            tasks = [self.peer_task(job, peer, config, steps=1) for peer in peers]
            run([*PEER_COMMAND, *tasks], PEER_PATIENCE, PEER_ENVIRONMENT)

        # The GPU has room for the logits of two dense jobs, beside the last job.
        with ThreadPoolExecutor(3) as pool:
            filled = pool.map(fill_cache, reversed(self.jobs))
            self.make_weights()
            list(filled)

    def time_sprun(self, job: Job, variant: str) -> dict:
        # It never reaches its end, and so never exports.
        with self.start_sprun(job, variant, 10**6) as process:
            result = time_steps(process, self.steps, self.args.patience)
        report = self.plan_of(job, variant).with_suffix(".json").read_text()
        return {**result, "peak_bytes": json.loads(report)["memory"]["device_bytes"]}

    def time_sides(self) -> Iterator[tuple[Job, str, dict]]:
        for job in self.jobs:
            for variant in job.list_variants(self.args.target):
                yield job, f"sprun, {variant}", attempt(self.time_sprun, job, variant)
        # One process spares each peer the import of PyTorch.
        sides = [(job, peer) for job in self.jobs for peer in self.list_peers(job)]
        results = run_tasks(
            lambda tasks: Process([*PEER_COMMAND, *tasks], PEER_ENVIRONMENT),
            [
                self.peer_task(job, x, self.model_of(job), self.steps)
                for job, x in sides
            ],
            PEER_PATIENCE,
        )
        for (job, peer), result in zip(sides, results, strict=True):
            yield job, peer, result

    def profile(self, job: Job) -> dict:
        with self.start_sprun(job, "bf16", PROFILED_STEPS, "--profile") as process:
            lines = list(process.lines(self.args.patience))
        table = [line for line in lines if line.endswith(("share", "%"))]
        return {"status": "passed", "steps": PROFILED_STEPS, "table": table}

    def find_winners(self, job: Job) -> dict:
        """The device file that `sprun measure` prints, with which spcc tunes a plan."""
        command = [self.sprun, "measure", self.plan_of(job, "bf16")]
        output = run(command, 2 * self.args.patience)
        device = re.search(r"^\{$.*^\}$", output, re.MULTILINE | re.DOTALL)
        if not device:
            return failed(f"it printed no device file:\n{output}")
        return {"status": "passed", "device": json.loads(device[0])}

    def measure(self) -> bool:
        jobs: dict[str, dict] = {
            job.name: {
                "rows": job.rows,
                "documents": job.documents,
                "has_experts": job.has_experts,
                "sides": {},
            }
            for job in self.jobs
        }
        results = {"target": self.args.target, "jobs": jobs}
        statuses = []

        def keep(owner: dict, job: Job, name: str, result: dict) -> None:
            owner[name] = result
            statuses.append(result["status"])
            jobs[job.name].update(
                compare(jobs[job.name]["sides"], self.list_peers(job))
            )
            save(self.args.json, results)
            show(f"{job.name}: {name}", result)

        for job, name, result in self.time_sides():
            keep(jobs[job.name]["sides"], job, name, add_rate(job, result))
        for name, entry in jobs.items():
            for side, ratio in entry.get("speed_ratios", {}).items():
                print(f"{name}: {side} is {ratio:.2f} times {entry['best_peer']}")
        first = self.jobs[0]
        actions = [("measure", self.find_winners), ("profile", self.profile)]
        for name, action in actions[: 1 if self.args.brief else None]:
            keep(results, first, name, {"job": first.name, **attempt(action, first)})
        return "failed" not in statuses


def attempt(action: Callable[..., dict], *arguments: object) -> dict:
    try:
        return action(*arguments)
    except FailedError as error:
        return failed(error)


def compare(sides: dict[str, dict], peers: list[str]) -> dict:
    """Ratios to the fastest peer. With a peer missing, they could flatter."""
    timed = {name: side for name, side in sides.items() if side["status"] == "passed"}
    if not timed.keys() >= set(peers):
        return {}
    best = max(peers, key=lambda name: timed[name]["tokens_per_second"])

    def divide(key: str) -> dict[str, float]:
        ours = [name for name in timed if name not in peers and timed[best][key]]
        return {name: timed[name][key] / timed[best][key] for name in ours}

    return {
        "best_peer": best,
        "speed_ratios": divide("tokens_per_second"),
        "memory_ratios": divide("peak_bytes"),
    }


def show(name: str, result: dict) -> None:
    if result["status"] != "passed":
        print(f"{name:36}{result['status']}: {result['reason']}")
    elif "table" in result:
        print(*result["table"], sep="\n")
    elif "losses" not in result:
        print(f"{name:36}winners: {json.dumps(result['device'].get('winners'))}")
    else:
        peak, losses = result["peak_bytes"], result["losses"]
        print(
            f"{name:36}{result['tokens_per_second']:8.0f} tokens/s"
            + (f"  {peak / 2**30:5.1f} GiB" if peak else "")
            + f"  loss {losses[0]:.4f} to {losses[-1]:.4f}"
        )


def add_arguments(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--small", action="store_true", help="sizes for an emulator")
    add("--brief", action="store_true", help="no FlexAttention, and no profile")
    add("--patience", type=float, default=40, help="seconds until sprun has hung")
    add("--programs", type=Path, default=BIN.parent, help="the build's folder")
    add("--plans", type=Path, help="a bundle's plans, in place of compiling them")
    add("--work", type=Path, help="a folder that keeps the weights between runs")
    add("--prepare", action="store_true", help="only make weights and fill caches")


def main(args: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as temporary:
        comparison = Comparison(args, args.work or Path(temporary))
        if args.prepare:
            comparison.prepare()
            return 0
        if not args.plans:
            spcc = args.programs / "bin" / "spcc"
            compile_plans(spcc, comparison.plans, args.target, args.small)
        comparison.make_weights()
        return 0 if comparison.measure() else 1
