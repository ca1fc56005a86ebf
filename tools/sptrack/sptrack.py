#!/usr/bin/env python3
"""Follows a run's folder, and sends its metrics to Weights & Biases or MLflow.

It runs wherever that folder and the tracker can be reached, so the nodes that train
need neither Python nor a network.
"""

import argparse
import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

LOGS = {"train": "metrics.jsonl", "eval": "eval.jsonl"}
POLL_SECONDS = 1


class Tracker(Protocol):
    run_id: str

    def log(self, step: int, metrics: dict[str, float]) -> None: ...

    def close(self, is_finished: bool) -> None: ...


class WeightsAndBiases:
    def __init__(
        self, args: argparse.Namespace, run_id: str | None, about: dict[str, str]
    ) -> None:
        self.run = importlib.import_module("wandb").init(
            project=args.project,
            name=args.name,
            id=run_id,
            resume="allow",
            config=about,
        )
        self.run_id: str = self.run.id
        # wandb's own step may not go back, and an evaluation comes after later steps.
        self.run.define_metric("*", step_metric="step")

    def log(self, step: int, metrics: dict[str, float]) -> None:
        self.run.log({"step": step, **metrics})

    def close(self, is_finished: bool) -> None:
        self.run.finish()


class Mlflow:
    def __init__(
        self, args: argparse.Namespace, run_id: str | None, about: dict[str, str]
    ) -> None:
        self.client = importlib.import_module("mlflow")
        if args.project:
            self.client.set_experiment(args.project)
        run = self.client.start_run(run_id, run_name=args.name)
        self.run_id: str = run.info.run_id
        if not run_id:
            self.client.log_params(about)

    def log(self, step: int, metrics: dict[str, float]) -> None:
        self.client.log_metrics(metrics, step=step)

    def close(self, is_finished: bool) -> None:
        self.client.end_run("FINISHED" if is_finished else "RUNNING")


TRACKERS: dict[str, Callable[..., Tracker]] = {
    "wandb": WeightsAndBiases,
    "mlflow": Mlflow,
}


def read_json(path: Path) -> dict[str, Any]:
    """Empty until sprun has written the file."""
    return json.loads(path.read_bytes()) if path.exists() else {}


class Log:
    """A file that grows by lines, and that a resumed run replaces by a shorter one."""

    def __init__(self, path: Path) -> None:
        self.path, self.offset, self.last_line = path, 0, b""

    def read_new(self) -> list[dict[str, Any]]:
        if not self.path.exists():
            return []
        with self.path.open("rb") as file:
            file.seek(self.offset - len(self.last_line))
            if file.read(len(self.last_line)) != self.last_line:
                self.offset, self.last_line = file.seek(0), b""
            lines = [line for line in file if line.endswith(b"\n")]
        self.offset += sum(map(len, lines))
        self.last_line = lines[-1] if lines else self.last_line
        return list(map(json.loads, lines))


def identify_run(folder: Path) -> str | None:
    """Its first step, whose time no other run in the same folder repeats."""
    path = folder / LOGS["train"]
    if not path.exists():
        return None
    with path.open() as file:
        line = file.readline()
    return line if line.endswith("\n") else None


def list_numbers(group: str, entry: dict[str, Any]) -> dict[str, float]:
    """A loss that was not finite is null in the log."""
    return {
        f"{group}/{key}": float("nan" if value is None else value)
        for key, value in entry.items()
        if key != "step"
    }


def follow(args: argparse.Namespace, identity: str) -> bool:
    """Returns false if another run has taken the folder."""
    folder = args.folder
    # With this file, a follower that is started again goes on in the same run.
    path = folder / f"sptrack-{args.to}.json"
    state = read_json(path)
    if state.get("first_step") != identity:
        state = {"first_step": identity, "sent": dict.fromkeys(LOGS, 0)}
    record = read_json(folder / "run.json")
    about = record.get("options", {}) | {
        key: record[key] for key in ("model", "mesh") if key in record
    }
    tracker = TRACKERS[args.to](args, state.get("id"), about)
    state["id"], is_finished = tracker.run_id, False
    logs = {group: Log(folder / name) for group, name in LOGS.items()}
    try:
        while identify_run(folder) == identity:
            # Read first: a run that has finished has written all of its lines.
            is_finished = read_json(folder / "run.json").get("finished", False)
            for group, log in logs.items():
                for entry in log.read_new():
                    if entry["step"] > state["sent"][group]:
                        tracker.log(entry["step"], list_numbers(group, entry))
                        state["sent"][group] = entry["step"]
            if is_finished or args.once:
                return True
            save(state, path)
            time.sleep(POLL_SECONDS)
        return False
    finally:
        save(state, path)
        tracker.close(is_finished)


def save(state: dict[str, Any], path: Path) -> None:
    if state != read_json(path):
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps(state))
        draft.replace(path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="sptrack", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="the --out of sprun train, which need not exist yet")
    add("--to", choices=TRACKERS, required=True, help="the tracker")
    add("--project", help="the project or experiment (default: the client's)")
    add("--name", help="the run's name (default: the folder's)")
    add("--once", action="store_true", help="send what there is, and exit")
    args = parser.parse_args()
    args.name = args.name or args.folder.resolve().name
    try:
        importlib.import_module(args.to)
    except ImportError:
        parser.error(f"this Python has no {args.to}. Run `pip install {args.to}`.")
    if args.once and not identify_run(args.folder):
        parser.error(f"{args.folder}: has no step in {LOGS['train']}")
    return args


def main() -> int:
    args = parse_arguments()
    if not identify_run(args.folder):
        print(f"sptrack: waiting for a first step in {args.folder}", file=sys.stderr)
    try:
        while not ((identity := identify_run(args.folder)) and follow(args, identity)):
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        # Each client has its own exceptions, for a key, a server or a store.
        print(f"sptrack: error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
