"""The two ways to reach an engine: a child's pipes, and a Unix socket."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from spcc.errors import EngineError, make_error

BAD_INPUT_STATUS = 2
# An engine that has lost its client stops within a fraction of a micro-batch.
SECONDS_TO_END = 10


class Channel(ABC):
    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self.requests = requests
        self.replies = replies
        self.owner = os.getpid()
        OPEN_CHANNELS.add(self)

    def send(self, data: bytes | bytearray) -> None:
        """This is unbuffered, so a fork copies no unsent bytes."""
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self.requests.fileno(), rest) :]

    def receive(self) -> bytes:
        """The next reply, or nothing if the engine has ended."""
        while (line := self.replies.readline()).endswith(b"\n"):
            if line.startswith(b"{"):
                return line
            # The ranks' launcher may print to the same stream.
            sys.stderr.write(line.decode(errors="replace"))
        return b""

    def close(self) -> None:
        if self.owner == os.getpid():
            OPEN_CHANNELS.discard(self)
            self.requests.close()
            self.replies.close()
            self.await_end()

    def disown(self) -> None:
        """A forked child must not keep the engine alive once its parent has died."""
        with open(os.devnull, "r+b") as nothing:
            for stream in (self.requests, self.replies):
                os.dup2(nothing.fileno(), stream.fileno(), inheritable=False)

    @abstractmethod
    def await_end(self) -> None: ...

    @abstractmethod
    def explain_end(self) -> EngineError:
        """After `close`: why the engine stopped answering."""


OPEN_CHANNELS: weakref.WeakSet[Channel] = weakref.WeakSet()


def disown_channels() -> None:
    for channel in OPEN_CHANNELS:
        channel.disown()
    OPEN_CHANNELS.clear()


os.register_at_fork(after_in_child=disown_channels)


class ChildChannel(Channel):
    """Starts the engine, which ends when its pipes close."""

    def __init__(self, command: Sequence[str]) -> None:
        try:
            self.process = start_process(command)
        except OSError as error:
            raise EngineError(
                f"cannot start {command[0]}: {error.strerror}. Put sprun on the PATH, "
                "or give its path as Engine(..., sprun=PATH)."
            ) from error
        assert self.process.stdin and self.process.stdout and self.process.stderr
        super().__init__(self.process.stdin, self.process.stdout)
        self.last_lines: deque[str] = deque(maxlen=40)
        self.relay = threading.Thread(
            target=relay_messages,
            args=(self.process.stderr, self.last_lines),
            daemon=True,
        )
        self.relay.start()

    def await_end(self) -> None:
        try:
            self.process.wait(SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            # Its ranks end with it.
            self.process.kill()
            self.process.wait()
        # The stream ends once the last rank has.
        self.relay.join(SECONDS_TO_END)

    def explain_end(self) -> EngineError:
        status = self.process.returncode
        how = f"has ended with status {status}"
        if status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        said = "".join(self.last_lines).strip()
        message = f"the engine {how}" + (f":\n{said}" if said else "")
        return make_error(message, status == BAD_INPUT_STATUS)


def start_process(command: Sequence[str]) -> "subprocess.Popen[bytes]":
    # If this process dies, nothing relays messages, and the engine writes here.
    errors = []
    with suppress(OSError):
        errors.append(os.dup(2))
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=errors,
            env={**os.environ, "SPRUN_CLIENT_STDERR": "".join(map(str, errors))},
            # Ctrl-C then reaches only Python.
            start_new_session=True,
        )
    finally:
        for number in errors:
            os.close(number)


def relay_messages(stream: IO[bytes], last_lines: deque[str]) -> None:
    with stream:
        for line in stream:
            last_lines.append(line.decode(errors="replace"))
            # The engine would block if nothing read its messages.
            with suppress(OSError, ValueError, AttributeError):
                sys.stderr.write(last_lines[-1])
                sys.stderr.flush()


class SocketChannel(Channel):
    """Connects to an engine that something else has started."""

    def __init__(self, path: str, timeout: float) -> None:
        self.path = path
        with connect(path, timeout) as connection:
            number = connection.fileno()
            super().__init__(
                os.fdopen(os.dup(number), "wb"), os.fdopen(os.dup(number), "rb")
            )

    def await_end(self) -> None:
        """Its launcher waits for it."""

    def explain_end(self) -> EngineError:
        return EngineError(f"the engine on {self.path} has ended. Its output says why.")


def connect(path: str, timeout: float) -> socket.socket:
    deadline = time.monotonic() + timeout
    while True:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(None)
            connection.connect(path)
            # Another user could have put a socket there to collect the records.
            if find_peer_user(connection) != os.geteuid():
                raise PermissionError("it belongs to another user")
            return connection
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            if time.monotonic() >= deadline:
                raise EngineError(
                    f"no engine has listened on {path} within {timeout:g} s. An engine "
                    "takes one client, which must be on the host of its rank 0."
                ) from None
        except OSError as error:
            connection.close()
            raise EngineError(f"cannot attach to {path}: {error}") from error
        time.sleep(0.05)


def find_peer_user(connection: socket.socket) -> int:
    # These are three integers: the process, the user and the group.
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return memoryview(credentials).cast("I")[1]
