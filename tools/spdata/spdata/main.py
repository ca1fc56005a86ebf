"""The command: its options, and its exit status."""

import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import redirect_stderr, redirect_stdout

from .errors import InputError
from .options import parse_options
from .streams import ExpendableStream, discard_output


def main(words: Sequence[str]) -> int:
    with redirect_stderr(ExpendableStream(sys.stderr)):
        return run(words)


def run(words: Sequence[str]) -> int:
    try:
        options = parse_options(words)
        # transformers takes seconds to import, which --help need not wait for.
        from .convert import convert, writes_store

        output = ExpendableStream(sys.stdout) if writes_store(options) else sys.stdout
        with redirect_stdout(output):
            convert(options)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all that it wants, as sprun does after its last step.
        discard_output(sys.stdout)
    except InputError as error:
        return fail(error, 2)
    except (OSError, BrokenExecutor) as error:
        return fail(error, 1)
    except MemoryError:
        return fail("out of memory. Fewer --workers take less.", 1)
    except KeyboardInterrupt:
        return fail("stopped, and no store was written", 1)
    return 0


def fail(reason: object, status: int) -> int:
    print(f"spdata: error: {reason}", file=sys.stderr)
    return status
