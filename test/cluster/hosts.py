"""Three hosts on a switch, with no route out."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT

from cluster.processes import Process, only_child
from harness.programs import BIN

HERE = Path(__file__).parent
LOGIN, NODES = "login", ("node1", "node2")
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
NAMESPACES = ["--pid", "--fork", "--mount-proc", "--net", "--uts", "--ipc"]
# Seconds for anything that should be prompt. Only a failing test waits it out.
PATIENCE = 120


def wait_until(condition, what, seconds=PATIENCE):
    """`what` gives the failure's message."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, what()
        time.sleep(0.05)
    return value


class Command:
    """A program that is running on a host."""

    def __init__(self, process, log):
        self.process, self.log = process, log

    @property
    def output(self):
        # mpirun ends its own messages with a NUL.
        return self.log.read_text(errors="replace").replace("\0", "")

    def is_running(self):
        return self.process.poll() is None

    def send_signal(self, signal):
        os.kill(only_child(self.process.pid), signal)

    def wait(self, seconds=PATIENCE):
        wait_until(lambda: not self.is_running(), lambda: self.output, seconds)
        return self.process.returncode


class Hosts:
    """They share the files and one PID namespace, so closing ends all on them."""

    def __init__(self, work):
        self.work, self.commands = work, []
        self.environment = {
            "HOME": str(work.folder),
            "PATH": f"{BIN}:{PATH}",
            "SPRUN_POISON_ARENA": "1",
        }
        self.holder = subprocess.Popen(
            ["unshare", *NAMESPACES, HERE / "wire.sh", LOGIN, *NODES],
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n"
        self.first = only_child(self.holder.pid)

    def close(self):
        self.holder.stdin.close()
        for command in self.commands:
            # nsenter stops when its child does.
            command.process.send_signal(SIGCONT)
            command.process.wait(PATIENCE)
        self.holder.wait(PATIENCE)
        self.holder.stdout.close()

    def enter(self):
        return ["nsenter", f"--target={self.first}", "--all"]

    def start(self, *words, host=LOGIN):
        log = self.work.path(f"{Path(words[0]).name}.log")
        there = ["env", "-C", self.work.folder, HERE / "on-host.sh", host]
        with log.open("w") as file:
            process = subprocess.Popen(
                [*self.enter(), *there, *map(str, words)],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        self.commands.append(Command(process, log))
        return self.commands[-1]

    def run(self, *words, status=0, host=LOGIN):
        command = self.start(*words, host=host)
        assert command.wait() == status, command.output
        return command.output

    def cut_off(self, host):
        self.set_port(host, "down")

    def reconnect(self, host):
        self.set_port(host, "up")

    def set_port(self, host, state):
        words = [*self.enter(), "ip", "link", "set", host, state]
        subprocess.run(words, env=self.environment, check=True)

    def processes(self):
        namespace = os.readlink(f"/proc/{self.first}/ns/pid")
        hosts = {
            os.stat(f"/proc/{self.first}/root/run/netns/{host}").st_ino: host
            for host in (LOGIN, *NODES)
        }
        found = set()
        for folder in Path("/proc").glob("[0-9]*"):
            # It may end while it is read.
            with suppress(OSError):
                if os.readlink(folder / "ns/pid") != namespace:
                    continue
                if host := hosts.get((folder / "ns/net").stat().st_ino):
                    found.add(Process.read(folder, host))
        return found

    def ranks(self):
        return {p.rank: p for p in self.processes() if p.name == "sprun"}
