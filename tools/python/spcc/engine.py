"""The calls of an engine."""

import json
import math
import os
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spcc.channels import Channel, ChildChannel, SocketChannel
from spcc.errors import EngineError, InputError, make_error
from spcc.options import OptionValue, list_flags
from spcc.records import Record, encode_records

PROTOCOL_VERSION = 1

AnyPath = str | os.PathLike[str]


class Engine:
    """A plan that stays loaded on all its ranks. Use it in a `with` block.

    A call returns when its work is done. Calls from several threads take turns.
    """

    step: int
    """The optimizer steps so far, with those before a resume."""

    def __init__(
        self,
        plan: AnyPath | None = None,
        *,
        resume: AnyPath | None = None,
        sprun: AnyPath | Sequence[AnyPath] = "sprun",
        **options: OptionValue,
    ) -> None:
        """Starts `sprun serve`, and waits until it has loaded the weights.

        Args:
            plan: the file that spcc wrote. A job file, as `config`, may name it.
            resume: a folder that `save` or `sprun train` wrote.
            sprun: the program, or a command that ends with it.
            options: those of `sprun serve`, with `_` for `-`.
        """
        words = [sprun] if isinstance(sprun, str | os.PathLike) else sprun
        command = [*(os.fspath(word) for word in words), "serve"]
        if plan is not None:
            command.append(os.path.abspath(plan))
        command += list_flags({"checkpoint": resume}) + list_flags(options)
        self._open(ChildChannel(command))

    @classmethod
    def attach(cls, socket: AnyPath, timeout: float = 600) -> "Engine":
        """Connects to `sprun serve --socket`, which may take `timeout` s to appear.

        That engine ends when this is closed.
        """
        engine = cls.__new__(cls)
        engine._open(SocketChannel(os.fspath(socket), timeout))
        return engine

    def forward(self, records: Iterable[Record]) -> list[NDArray[np.float32]]:
        """Each token's log-probability, or 0 where it has no label.

        It changes no weight and no gradient, and applies no dropout.
        """
        reply = self._call("forward", encode_records(records, self._max_call_bytes))
        # NaN comes as null, which NumPy turns back.
        return [np.array(values, dtype=np.float32) for values in reply["logprobs"]]

    def forward_backward(self, records: Iterable[Record]) -> dict[str, float]:
        """Adds the records' gradients to the step's, and returns their counts."""
        lines = encode_records(records, self._max_call_bytes)
        return self._call("forward_backward", lines)

    def optim_step(self, lr: float | None = None) -> dict[str, float]:
        """Updates the weights by the mean loss over all labels since the last step.

        Returns the keys of `metrics.jsonl`. `lr` defaults to the engine's schedule.
        """
        if lr is not None and not math.isfinite(lr := float(lr)):
            raise InputError(f"lr must be a number of at least 0, not {lr}")
        metrics = self._call("optim_step", lr=lr)
        self.step = metrics["step"]
        return {key: math.nan if x is None else x for key, x in metrics.items()}

    def export(self, folder: AnyPath) -> None:
        """Writes a Hugging Face model, or under LoRA a PEFT adapter.

        It replaces an engine's earlier export in that folder.
        """
        self._call("export", folder=resolve(folder))

    def save(self, folder: AnyPath) -> None:
        """Writes a checkpoint, from which `Engine(..., resume=folder)` goes on."""
        self._call("save", folder=resolve(folder))

    @property
    def closed(self) -> bool:
        return not self._finalizer.alive

    def close(self) -> None:
        """Ends the engine and all its processes. Unsaved steps are lost."""
        with self._lock:
            self._finalizer()

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._finalizer = weakref.finalize(self, take_leave, channel)
        try:
            reply = self._call("open", protocol=PROTOCOL_VERSION)
        except EngineError:
            self.close()
            raise
        self.step = reply["step"]
        self._max_call_bytes: int = reply["max_call_bytes"]

    def _call(
        self, name: str, lines: bytes | bytearray = b"", **arguments: object
    ) -> dict[str, Any]:
        first = json.dumps({"call": name, "bytes": len(lines), **arguments}) + "\n"
        if self._channel.owner != os.getpid():
            raise EngineError("only the process that opened an engine can call it")
        with self._lock:
            if self.closed:
                raise EngineError("the engine has been closed, or has ended")
            try:
                answer = exchange(self._channel, first.encode(), lines)
            except BaseException:
                # After Ctrl-C, nothing tells how much of the call was done.
                self._drop()
                raise
            if not answer:
                self._drop()
                raise self._channel.explain_end()
        reply: dict[str, Any] = json.loads(answer)
        if "error" in reply:
            raise make_error(reply["error"], reply["bad_input"])
        return reply

    def _drop(self) -> None:
        self._finalizer.detach()
        self._channel.close()


def exchange(channel: Channel, *parts: bytes | bytearray) -> bytes:
    """The reply, or nothing if the engine has ended."""
    try:
        for part in parts:
            channel.send(part)
        return channel.receive()
    except (BrokenPipeError, ConnectionResetError):
        return b""


def take_leave(channel: Channel) -> None:
    if channel.owner == os.getpid():
        try:
            exchange(channel, b'{"call": "close"}\n')
        finally:
            channel.close()


def resolve(folder: AnyPath) -> str:
    """The engine may have another working folder than this process."""
    if not os.fspath(folder):
        raise InputError("the folder's name is empty")
    path = os.path.abspath(folder)
    try:
        size = len(path.encode())
    except UnicodeEncodeError:
        raise InputError(f"{path!r}: a folder's path must be UTF-8") from None
    if size >= 4096:
        raise InputError(f"{path[:60]}...: a path must have fewer than 4,096 bytes")
    return path
