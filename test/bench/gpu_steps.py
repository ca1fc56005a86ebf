"""train_step.py on a GPU: sprun, then torch.compile, from the same weights and tokens.

Either side fills most of the GPU's memory, so they cannot take turns.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import (
    AutoModelForCausalLM,
    LlamaConfig,
    PreTrainedConfig,
    Qwen3MoeConfig,
)

from bench.processes import FailedError, Process, run
from bench.results import failed, save, skipped
from harness.models import make_records
from harness.programs import BIN, flags, write_lines

# As a Llama, so without the biases of Q, K and V.
QWEN2_5_1_5B = {
    "vocab_size": 151936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "tie_word_embeddings": True,
    "max_position_embeddings": 32768,
}
SMALL_MODEL = {
    **QWEN2_5_1_5B,
    "vocab_size": 256,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
}
QWEN3_30B_A3B = {
    "hidden_size": 2048,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
}
# A sixteenth of its layers and of its vocabulary fit on one GPU.
MIXTURE = {**QWEN3_30B_A3B, "num_hidden_layers": 3, "vocab_size": 9472}
SMALL_MIXTURE = {
    **QWEN3_30B_A3B,
    **SMALL_MODEL,
    "moe_intermediate_size": 32,
    "num_experts": 4,
    "num_experts_per_tok": 2,
}
OPTIMIZER = {"lr": 1e-4, "weight_decay": 0.1}
WARMUP_STEPS = 2
PROFILED_STEPS = 3

PEER_NAMES = {"by_document": "torch.compile, SDPA", "by_blocks": "torch.compile, flex"}
PEER_ENVIRONMENT = {
    # Near the GPU's capacity, fragments would make it free and allocate each step.
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
    "TORCHINDUCTOR_COMPILE_THREADS": "4",
}
PEER_PATIENCE = 150


@dataclass(frozen=True)
class Job:
    name: str
    rows: int
    documents: tuple[int, ...]
    has_experts: bool = False

    @property
    def tokens(self) -> int:
        return self.rows * sum(self.documents)

    @property
    def is_packed(self) -> bool:
        return len(self.documents) > 1


def list_jobs(small: bool) -> list[Job]:
    if small:
        return [
            Job("small-rows", 2, (64,)),
            Job("small-packed", 1, (150, 66, 40)),
            Job("small-experts", 2, (64,), has_experts=True),
        ]
    return [
        Job("short-rows", 16, (1024,)),
        Job("long-row", 1, (7000, 4500, 2600, 1500, 784)),
        Job("experts", 4, (4096,), has_experts=True),
    ]


def make_config(job: Job, small: bool, **overrides: object) -> PreTrainedConfig:
    if job.has_experts:
        return Qwen3MoeConfig(**{**(SMALL_MIXTURE if small else MIXTURE), **overrides})
    return LlamaConfig(**{**(SMALL_MODEL if small else QWEN2_5_1_5B), **overrides})


def compile_plans(spcc: Path, folder: Path, target: str, small: bool) -> None:
    for job in list_jobs(small):
        config = folder / f"{job.name}-config.json"
        make_config(job, small).to_json_file(config)
        stem = folder / f"{job.name}-{target}"
        sizes = flags(seq_len=sum(job.documents), micro_batch=job.rows, target=target)
        files = flags(plan=f"{stem}.plan", report=f"{stem}.json")
        run([spcc, config, *sizes, *files], patience=300)


def time_steps(process: Process, job: Job, count: int, patience: float) -> dict:
    """Both sides print a line as a step ends, and are timed by those."""
    times, lines = [], []
    for line in process.lines(patience):
        if line.startswith("step"):
            times.append(time.perf_counter())
            lines.append(line)
        if len(lines) == WARMUP_STEPS + count:
            break
    else:
        raise FailedError(process.explain("it ended early"))
    seconds = [times[n] - times[n - 1] for n in range(WARMUP_STEPS, len(times))]
    peak = re.search(r"peak (\d+)", lines[-1])
    return {
        "status": "passed",
        "tokens_per_second": job.tokens / statistics.median(seconds),
        "step_seconds": seconds,
        "peak_bytes": peak and int(peak[1]),
        "losses": [float(re.search(r"loss (\S+)", line)[1]) for line in lines],
    }


class Comparison:
    def __init__(self, args: argparse.Namespace, work: Path) -> None:
        self.args, self.work = args, work
        self.jobs = list_jobs(args.small)
        self.plans = args.plans or work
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

    def start_sprun(self, job: Job, steps: int, *words: str) -> Process:
        plan = self.plans / f"{job.name}-{self.args.target}.plan"
        own = flags(
            weights=self.model_of(job), out=self.work / "out", schedule="constant"
        )
        command = [self.args.programs / "bin" / "sprun", "train", plan, "--overwrite"]
        return Process([*command, *self.common_flags(job, steps), *own, *words])

    def peer_command(self, job: Job, attention: str, model: Path, steps: int) -> list:
        own = flags(
            rows=job.rows, device=self.device, attention=attention, compile=self.backend
        )
        own += flags(experts="grouped_mm") * job.has_experts
        command = [sys.executable, "-m", "bench.pytorch_peer", model]
        return [*command, *self.common_flags(job, steps), *own]

    def prepare(self) -> None:
        """Makes the weights, while models of one layer fill the compiler's cache."""

        def fill_cache(job: Job) -> None:
            config = self.work / f"{job.name}-one-layer.json"
            make_config(job, self.args.small, num_hidden_layers=1).to_json_file(config)
            wants_flex = job.is_packed and self.device == "cuda"
            for attention in ["by_document"] + ["by_blocks"] * wants_flex:
                command = self.peer_command(job, attention, config, steps=1)
                run(command, PEER_PATIENCE, PEER_ENVIRONMENT)

        with ThreadPoolExecutor() as pool:
            filled = pool.map(fill_cache, self.jobs)
            self.make_weights()
            list(filled)

    def time_sprun(self, job: Job) -> dict:
        try:
            # It never reaches its end, and so never exports.
            with self.start_sprun(job, 10**6) as process:
                result = time_steps(process, job, self.args.steps, self.args.patience)
        except FailedError as error:
            return failed(error)
        report = (self.plans / f"{job.name}-{self.args.target}.json").read_text()
        return {**result, "peak_bytes": json.loads(report)["memory"]["device_bytes"]}

    def time_peer(self, job: Job, attention: str) -> dict:
        if attention == "by_blocks" and self.device == "cpu":
            return skipped("FlexAttention has no backward pass on the CPU")
        command = self.peer_command(job, attention, self.model_of(job), 10**6)
        try:
            with Process(command, PEER_ENVIRONMENT) as process:
                result = time_steps(process, job, self.args.steps, PEER_PATIENCE)
        except FailedError as error:
            return failed(error)
        return {**result, "device": self.device, "backend": self.backend}

    def profile(self, job: Job) -> dict:
        try:
            with self.start_sprun(job, PROFILED_STEPS, "--profile") as process:
                lines = list(process.lines(self.args.patience))
        except FailedError as error:
            return failed(error)
        table = [line for line in lines if line.endswith(("share", "%"))]
        return {"status": "passed", "steps": PROFILED_STEPS, "table": table}

    def measure(self) -> bool:
        results = {"target": self.args.target, "jobs": {}}
        statuses = []

        def keep(owner: dict, name: str, result: dict) -> None:
            owner[name] = result
            statuses.append(result["status"])
            for entry in results["jobs"].values():
                entry.update(compare(entry["sides"]))
            save(self.args.json, results)
            show(name, result)

        for job in self.jobs:
            print(f"{job.name}: {job.rows} x {list(job.documents)}")
            sides = {}
            entry = {"rows": job.rows, "documents": job.documents, "sides": sides}
            results["jobs"][job.name] = entry
            keep(sides, "sprun", self.time_sprun(job))
            for attention, name in PEER_NAMES.items():
                keep(sides, name, self.time_peer(job, attention))
                # Rows of one document need no mask, and there SDPA is the faster.
                if not job.is_packed and statuses[-1] == "passed":
                    break
            if "speed_ratio" in entry:
                print(f"  ratio to {entry['best_peer']}: {entry['speed_ratio']:.2f}")
        first = self.jobs[0]
        if results["jobs"][first.name]["sides"]["sprun"]["status"] == "passed":
            keep(results, "profile", {"job": first.name, **self.profile(first)})
        return "failed" not in statuses


def compare(sides: dict[str, dict]) -> dict:
    """sprun's ratios to its fastest peer."""
    timed = {name: side for name, side in sides.items() if side["status"] == "passed"}
    ours = timed.pop("sprun", None)
    if not ours or not timed:
        return {}
    name, peer = max(timed.items(), key=lambda item: item[1]["tokens_per_second"])
    return {
        "best_peer": name,
        "speed_ratio": ours["tokens_per_second"] / peer["tokens_per_second"],
        "memory_ratio": peer["peak_bytes"] and ours["peak_bytes"] / peer["peak_bytes"],
    }


def show(name: str, result: dict) -> None:
    if result["status"] != "passed":
        print(f"  {name:22}{result['status']}: {result['reason']}")
    elif "table" in result:
        print(*result["table"], sep="\n")
    else:
        peak, losses = result["peak_bytes"], result["losses"]
        print(
            f"  {name:22}{result['tokens_per_second']:8.0f} tokens/s"
            + (f"  {peak / 2**30:5.1f} GiB" if peak else "")
            + f"  loss {losses[0]:.4f} to {losses[-1]:.4f}"
        )


def add_arguments(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--small", action="store_true", help="sizes for an emulator")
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
