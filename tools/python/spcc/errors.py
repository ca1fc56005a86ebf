"""The exceptions of an engine."""

import re


class EngineError(RuntimeError):
    """A call has failed, or the engine has ended. `Engine.closed` tells which."""


class InputError(EngineError, ValueError):
    """The engine has refused its input. A refused call changes nothing."""


class RecordError(InputError):
    """One record of a call is bad, so none of the call's records were used."""

    @property
    def index(self) -> int:
        """The record's place in the call, from 0."""
        return int(re.findall(r"\d+", str(self))[0])


def make_error(message: str, is_bad_input: bool) -> EngineError:
    if not is_bad_input:
        return EngineError(message)
    if re.match(r"records\[\d+\]: ", message):
        return RecordError(message)
    return InputError(message)
