"""Engines on the built sprun."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import spcc
from harness.programs import BIN, descendants_of, flags, is_running


def start(plan: Path, gpu: dict[str, Any] | None = None, **options: Any) -> spcc.Engine:
    """With `gpu`, a dict of sp-emulate's options, it runs on emulated GPUs."""
    emulator = [] if gpu is None else [BIN / "sp-emulate", *flags(**gpu)]
    command = ["env", "SPRUN_POISON_ARENA=1", *emulator, BIN / "sprun"]
    return spcc.Engine(plan, sprun=command, **{"threads": 1, **options})


def list_engine_processes(plan: Path, ancestor: int | None = None) -> list[int]:
    """The launcher comes first, and the ranks last."""
    return [
        pid
        for pid in descendants_of(ancestor or os.getpid())
        if bytes(plan) in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


def await_end(pids: Iterable[int]) -> None:
    deadline = time.monotonic() + 60
    for pid in pids:
        while is_running(pid):
            assert time.monotonic() < deadline, f"process {pid} is still there"
            time.sleep(0.02)
