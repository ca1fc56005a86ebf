"""The processes on the hosts, as seen from outside their namespaces."""

import ctypes
import os
import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


def only_child(pid):
    (child,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(child)


def ptrace(request, pid):
    return ctypes.CDLL(None).ptrace(request, pid, None, None) == 0


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    host: str
    rank: int | None

    @staticmethod
    def read(folder, host):
        name = (folder / "comm").read_text().strip()
        rank = re.search(rb"\bPMIX_RANK=(\d+)", (folder / "environ").read_bytes())
        return Process(int(folder.name), name, host, int(rank[1]) if rank else None)

    def send_signal(self, signal):
        os.kill(self.pid, signal)

    @contextmanager
    def held(self):
        """Stops its main thread as a debugger does, which no SIGCONT undoes."""
        assert ptrace(PTRACE_SEIZE, self.pid)
        assert ptrace(PTRACE_INTERRUPT, self.pid)
        os.waitpid(self.pid, 0)
        try:
            yield
        finally:
            if not ptrace(PTRACE_DETACH, self.pid):
                # It was killed, and its parent hears of that only after this.
                os.waitpid(self.pid, 0)
