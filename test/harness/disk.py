"""A disk that stalls when a test says so, and that logs who writes what."""

import time
from pathlib import Path
from typing import NamedTuple

from harness.programs import BIN


class Call(NamedTuple):
    name: str
    pid: int
    size: int
    file: str


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


class NetworkDisk:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "log").touch()
        library = BIN.parent / "test" / "network_disk.so"
        # Goes before a command.
        self.launcher = ["env", f"LD_PRELOAD={library}", f"TEST_DISK={folder}"]

    def hold(self, call, part_of_path):
        self.held = call, part_of_path
        (self.folder / "held").write_text(f"{call} {part_of_path}")

    def release(self):
        (self.folder / "held").unlink(missing_ok=True)

    def list_calls(self, call, part_of_path):
        lines = (self.folder / "log").read_text().split("\n")[:-1]
        return [
            Call(name, int(pid), int(size), Path(path).name)
            for name, pid, size, path in (line.split(" ", 3) for line in lines)
            if name == call and part_of_path in path
        ]

    def wait_for_held(self, count=1):
        """The processes that are stalled, once there are that many."""
        wait_until(lambda: len(self.list_calls(*self.held)) >= count)
        return [call.pid for call in self.list_calls(*self.held)]
