"""Keyword arguments as the options of `sprun serve`."""

import json
import os
from collections.abc import Mapping

from spcc.errors import InputError

OptionValue = bool | int | float | str | os.PathLike[str] | Mapping[str, object] | None


def spell(value: OptionValue) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return json.dumps(dict(value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def list_flags(options: Mapping[str, OptionValue]) -> list[str]:
    """A flag and its value are one word, so no value is taken for a flag."""
    flags = []
    for name, value in options.items():
        if name in ("socket", "help"):
            raise InputError(f"{name} is an option of sprun serve, and not of Engine")
        if value == "":
            raise InputError(f"{name} is empty. Give None to leave it out.")
        if value is not None:
            flags.append(f"--{name.replace('_', '-')}={spell(value)}")
    return flags
