"""Standard output and error, for a command whose result is elsewhere."""

import os
from typing import Any, TextIO


def discard_output(stream: TextIO) -> None:
    """From now on, and for what is still in its buffer."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class ExpendableStream:
    """A reader that leaves, as `head` does, ends nothing but this stream."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
        except BrokenPipeError:
            discard_output(self.stream)
        return len(text)

    def flush(self) -> None:
        try:
            self.stream.flush()
        except BrokenPipeError:
            discard_output(self.stream)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
