"""A record's values, checked, under names that ignore letter case."""

from collections.abc import Mapping
from typing import Any

from .errors import RecordError, excerpt
from .text_formats import parse_json


def as_text(value: object, name: str) -> str:
    # A table's reader makes a number of the answer "42".
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        raise RecordError(f"{name} must be text, not {excerpt(value)}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        near = excerpt(value[max(0, error.start - 20) : error.end + 5])
        raise RecordError(
            f"{name} is not UTF-8 near {near}. Save the file as UTF-8."
        ) from None
    return value


def as_integer(value: object, name: str) -> int:
    if (
        isinstance(value, str)
        and value.strip().removeprefix("-").isdecimal()
        and len(value) < 20
    ):
        return int(value)
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise RecordError(f"{name} must be a whole number, not {excerpt(value)}")


class Fields:
    """A null counts as absent. `name` is the record's place in a larger one."""

    def __init__(
        self, record: object, name: str = "", renamed: Mapping[str, str] | None = None
    ) -> None:
        if not isinstance(record, dict):
            raise RecordError(
                f"{name or 'a record'} must be an object, not {excerpt(record)}"
            )
        self.prefix = name and name + "."
        self.values: dict[str, Any] = {}
        self.nulls: set[str] = set()
        # Keys that stand twice in different letter case, which matters if one is read.
        self.ambiguous: set[str] = set()
        for key, value in record.items():
            plain = str(key).strip().lower()
            if value is None:
                self.nulls.add((renamed or {}).get(plain, plain))
            elif self.values.setdefault(plain, value) != value:
                self.ambiguous.add((renamed or {}).get(plain, plain))
        moved = {
            old: self.values.pop(old) for old in renamed or {} if old in self.values
        }
        for old, new in (renamed or {}).items():
            self.values.pop(new, None)
            if old in moved:
                self.values[new] = moved[old]

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def first(self, *keys: str) -> str | None:
        """The first of several names for one thing that is present."""
        return next((key for key in keys if key in self.values), None)

    def require(self, key: str) -> object:
        if key not in self.values:
            raise RecordError(f"{self.prefix}{key} is missing, null or empty")
        if key in self.ambiguous:
            raise RecordError(f"has {self.prefix}{key} twice, in different letter case")
        return self.values[key]

    def text(self, key: str, default: str | None = None) -> str:
        value = self.require(key) if default is None or key in self else default
        return as_text(value, self.prefix + key)

    def items(self, key: str) -> list[object]:
        """A list, which a CSV cell holds as JSON text."""
        value = self.require(key)
        if isinstance(value, str) and value.lstrip().startswith("["):
            try:
                value = parse_json(value)
            except RecordError as error:
                raise RecordError(f"{self.prefix}{key} {error}") from None
        if not isinstance(value, list):
            raise RecordError(
                f"{self.prefix}{key} must be a list, not {excerpt(value)}"
            )
        return value

    def integers(self, key: str) -> list[int]:
        return [as_integer(item, key) for item in self.items(key)]

    def texts(self, key: str) -> list[str]:
        """One text stands for a list of one."""
        if isinstance(self.require(key), str) and not self.text(key).startswith('["'):
            return [] if self.text(key) == "[]" else [self.text(key)]
        return [as_text(item, key) for item in self.items(key)]
