"""Bounds on the work that one record may cause. docs/data.md states them."""

import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError, RecordError

# About eight million tokens.
MAX_TEXT_CHARACTERS = 32 * 2**20
# A turn that is rendered apart repeats the chat before it.
MAX_TURNS_APART = 1000
MAX_CHARACTERS_APART = 256 * 2**20

TEMPLATE_SECONDS = 2.0
TEMPLATE_SECONDS_PER_MESSAGE = 0.01
TEMPLATE_BYTES = 2 * 2**30


def check_text_length(length: int, is_rendered: bool = False) -> None:
    if length > MAX_TEXT_CHARACTERS:
        raise RecordError(
            f"has {length:,} characters of text"
            f"{' once the chat template has rendered it' * is_rendered}, and the limit "
            f"is {MAX_TEXT_CHARACTERS:,}. Split it into several records"
            f"{', or give another --chat-template' * is_rendered}."
        )


def check_turns_apart(turns: int, characters: int = 0) -> None:
    if turns > MAX_TURNS_APART or characters > MAX_CHARACTERS_APART:
        raise RecordError(
            "has turns that must each be rendered with all that comes before them, "
            f"and the limit for that is {MAX_TURNS_APART:,} turns and "
            f"{MAX_CHARACTERS_APART:,} characters in all. Split the chat."
        )


class OutOfTime(BaseException):
    """Not an Exception, which Jinja would swallow as it folds constants."""


def raise_out_of_time(*_: object) -> None:
    raise OutOfTime


@contextmanager
def bound_template(messages: int) -> Iterator[None]:
    """A template is a program, and comes with a model from anywhere."""
    seconds = TEMPLATE_SECONDS + TEMPLATE_SECONDS_PER_MESSAGE * messages
    pages = int(Path("/proc/self/statm").read_bytes().split()[0])
    most = pages * resource.getpagesize() + TEMPLATE_BYTES
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY or most < soft:
        resource.setrlimit(resource.RLIMIT_AS, (most, hard))
    signal.signal(signal.SIGPROF, raise_out_of_time)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    except (OutOfTime, MemoryError) as error:
        lack = "time" if isinstance(error, OutOfTime) else "memory"
        raise InputError(
            f"the chat template runs out of {lack}: the limit for a chat of this "
            f"length is {seconds:.1f} s and {TEMPLATE_BYTES >> 30} GiB. Give another "
            "--chat-template."
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
