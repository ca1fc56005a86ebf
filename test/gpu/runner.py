"""Runs parts as processes with time limits, and keeps their results in one file."""

import json
import math
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.processes import kill_tree
from bench.results import failed, save, skipped

TAIL_LINES = 60
SHOWN_CHARACTERS = 3500


@dataclass
class Part:
    name: str
    # A module and its arguments.
    command: list[object]
    limit: float
    has_results: bool = True
    skip_reason: str | None = None
    # The part gives way to the build, which more parts wait for.
    is_background: bool = False


class Runner:
    def __init__(
        self, header: dict, out: Path, logs: Path, env: dict[str, str], seconds: float
    ) -> None:
        self.out, self.logs, self.env = out, logs, env
        self.started = time.monotonic()
        self.deadline = self.started + seconds
        self.parts: dict[str, dict] = {}
        self.results = {**header, "finished": False, "seconds": 0, "parts": self.parts}
        self.lock = threading.Lock()
        logs.mkdir(parents=True, exist_ok=True)
        out.parent.mkdir(parents=True, exist_ok=True)

    def elapsed(self) -> float:
        return round(time.monotonic() - self.started, 1)

    def keep(self, name: str, entry: dict) -> None:
        with self.lock:
            self.parts[name] = entry
            self.results["seconds"] = self.elapsed()
            save(self.out, self.results)

    def run(self, part: Part) -> dict:
        limit = min(part.limit, self.deadline - time.monotonic())
        if part.skip_reason:
            entry = skipped(part.skip_reason)
        elif limit <= 0:
            entry = failed("no time was left for it")
        else:
            entry = self.supervise(part, limit)
        self.keep(part.name, entry)
        output = "\n".join(entry.get("log_tail", []))[-SHOWN_CHARACTERS:]
        is_quiet = entry["status"] == "passed" and not part.has_results
        with self.lock:
            print(f"==> {describe(part.name, entry)}", flush=True)
            if output and not is_quiet:
                print(output, flush=True)
        return entry

    def supervise(self, part: Part, limit: float) -> dict:
        log, results = (self.logs / f"{part.name}.{x}" for x in ("log", "json"))
        results.unlink(missing_ok=True)
        command = ["nice"] * part.is_background + [sys.executable, "-m", *part.command]
        command += ["--json", results] * part.has_results
        started = self.elapsed()

        def snapshot(status: dict) -> dict:
            lines = log.read_text(errors="replace").splitlines()
            # A compiler's first error may be far from the log's end.
            errors = [x for x in lines[:-TAIL_LINES] if "error" in x.lower()]
            entry = {
                **status,
                "started": started,
                "seconds": round(self.elapsed() - started, 1),
                "log_tail": [line[:500] for line in lines[-TAIL_LINES:]],
            }
            if errors:
                entry["earlier_errors"] = [line[:500] for line in errors[:TAIL_LINES]]
            with suppress(FileNotFoundError):
                entry["results"] = json.loads(results.read_text())
            return entry

        with log.open("wb") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        try:
            while (left := started + limit - self.elapsed()) > 0:
                self.keep(part.name, snapshot({"status": "running"}))
                with suppress(subprocess.TimeoutExpired):
                    if status := process.wait(min(left, 5)):
                        return snapshot(failed(f"exit status {status}"))
                    return snapshot({"status": "passed"})
            return snapshot(failed(f"stopped at its limit of {math.ceil(limit)} s"))
        finally:
            kill_tree(process)

    def finish(self) -> bool:
        """Whether no part failed."""
        passed = all(entry["status"] != "failed" for entry in self.parts.values())
        self.results.update(finished=True, seconds=self.elapsed(), passed=passed)
        save(self.out, self.results)
        print(f"\n{self.elapsed():.0f} s in all. The results are in {self.out}")
        for name, entry in self.parts.items():
            print(f"  {describe(name, entry)}")
        return passed


def describe(name: str, entry: dict) -> str:
    seconds = f" in {entry['seconds']:.0f} s" if "seconds" in entry else ""
    reason = f": {entry['reason']}" if "reason" in entry else ""
    return f"{name} {entry['status']}{seconds}{reason}"
