"""Trainers that take turns on the CPU.

A shared machine's speed can change by a third within seconds, so the sides run a
step at a time, each stopped while another runs, and are compared turn by turn.
"""

import os
import platform
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from bench.gpu_steps import WARMUP_STEPS
from bench.processes import FailedError, kill_tree, list_descendants

SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 64,
    "tie_word_embeddings": True,
    "max_position_embeddings": 8192,
}
# So many steps that a trainer never ends, and so never exports.
ENDLESS = 10**6


class Trainer:
    """A command that prints a line for each step, and runs only inside `step`."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str] = {}) -> None:
        self.command = list(map(str, command))
        self.env = {**os.environ, **env}
        self.family: list[int] = []
        self.seconds: list[float] = []
        self.losses: list[float] = []
        self.peak_bytes = 0

    def start(self) -> None:
        """The first step's time includes the start of the process."""
        self.process = subprocess.Popen(
            self.command, env=self.env, stdout=subprocess.PIPE, text=True
        )

    def step(self) -> None:
        start = time.perf_counter()
        self.signal_all(signal.SIGCONT)
        line = next((x for x in self.process.stdout if x.startswith("step")), None)
        if line is None:
            raise FailedError(f"{self.command[0]} ended early")
        self.seconds.append(time.perf_counter() - start)
        pid = self.process.pid
        self.family = self.family or [pid, *list_descendants(pid)]
        self.signal_all(signal.SIGSTOP)
        self.losses.append(float(re.search(r"loss (\S+)", line)[1]))
        status = Path(f"/proc/{pid}/status").read_text()
        self.peak_bytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def signal_all(self, number: signal.Signals) -> None:
        for member in self.family:
            os.kill(member, number)

    def rates(self, amount: float) -> list[float]:
        """For each step after the warm-up, `amount` over its seconds."""
        return [amount / seconds for seconds in self.seconds[WARMUP_STEPS:]]

    def close(self) -> None:
        kill_tree(self.process)
        self.process.stdout.close()


def take_turns(sides: Sequence[Trainer], timed_steps: int) -> None:
    with ExitStack() as running:
        for side in sides:
            side.start()
            running.enter_context(closing(side))
            side.step()
        for _ in range(WARMUP_STEPS - 1 + timed_steps):
            for side in sides:
                side.step()


def read_cpu_facts() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return dict(map(str.strip, line.split(":", 1)) for line in lines if ":" in line)


def multiplies_bf16() -> bool:
    return "avx512_bf16" in read_cpu_facts().get("flags", "").split()


def describe_cpu() -> str:
    facts = read_cpu_facts()
    name = facts.get("model name", platform.machine())
    return (
        f"{name} (family {facts.get('cpu family')}), "
        f"{len(os.sched_getaffinity(0))} cores, "
        f"{'with' if multiplies_bf16() else 'without'} bf16 instructions"
    )


def describe(values: Sequence[float], digits: int) -> str:
    median, least, most = statistics.median(values), min(values), max(values)
    return f"{median:.{digits}f} ({least:.{digits}f} to {most:.{digits}f})"


def describe_ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    return describe([a / b for a, b in zip(ours, theirs, strict=True)], 2)
