"""The command: its options, and its exit status."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

from .errors import InputError
from .options import parse_options


def main(words: Sequence[str]) -> int:
    try:
        options = parse_options(words)
        # transformers takes seconds to import, which --help need not wait for.
        from .convert import convert

        convert(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all that it wants, as sprun does after its last step.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except InputError as error:
        return fail(error, 2)
    except (OSError, BrokenExecutor) as error:
        return fail(error, 1)
    except KeyboardInterrupt:
        return fail("stopped, and no store was written", 1)
    return 0


def fail(reason: object, status: int) -> int:
    print(f"spdata: error: {reason}", file=sys.stderr)
    return status
