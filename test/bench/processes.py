"""Child processes that may crash or hang, as those that use a GPU can."""

import os
import queue
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# Without these, glibc returns each large buffer to the kernel, and a program that
# makes many spends its time on page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17000000000"}


class FailedError(Exception):
    """A process did not start or did not succeed. The text ends with its output."""


class StalledError(FailedError):
    """A process was silent for too long."""


def list_descendants(ancestor: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    family = [ancestor]
    for member in family:
        family += children.get(member, [])
    return family[1:]


def kill_tree(process: subprocess.Popen) -> None:
    """A process group would miss ninja's children, which have their own."""
    if process.poll() is not None:
        return
    process.send_signal(signal.SIGSTOP)
    for member in [*list_descendants(process.pid), process.pid]:
        with suppress(ProcessLookupError):
            os.kill(member, signal.SIGKILL)
    # One that is stuck in the driver cannot be waited for.
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)


class Process:
    """A command whose output is read by line. It ends with the `with` block."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str] = {}) -> None:
        self.tail: deque[str] = deque(maxlen=60)
        self.unread: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        try:
            self.child = subprocess.Popen(
                list(map(str, command)),
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise FailedError(f"cannot start: {error}") from error
        threading.Thread(target=self.collect, daemon=True).start()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *exception: object) -> None:
        kill_tree(self.child)

    def collect(self) -> None:
        with self.child.stdout as output:
            for line in output:
                self.unread.put(line.rstrip("\n"))
        self.unread.put(None)

    def lines(self, patience: float) -> Iterator[str]:
        """Each line, which must come within `patience` seconds of the last."""
        try:
            while (line := self.unread.get(timeout=patience)) is not None:
                self.tail.append(line[:400])
                yield line
            status = self.child.wait(patience)
        except (queue.Empty, subprocess.TimeoutExpired):
            raise StalledError(self.explain(f"silent for {patience:g} s")) from None
        if status != 0:
            raise FailedError(self.explain(f"exit status {status}"))

    def explain(self, problem: str) -> str:
        return "\n".join([problem, *self.tail])


def run(command: Sequence[object], patience: float, env: Mapping[str, str] = {}) -> str:
    with Process(command, env) as process:
        return "\n".join(process.lines(patience))
