"""Records as the JSON Lines that sprun reads."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from spcc.errors import InputError, RecordError

Record = Mapping[str, Any]
"""The keys of a line of sprun's data. A list may be an array or a tensor."""


def to_plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    # NumPy's arrays and scalars have this, and so do PyTorch's tensors.
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is no number, list or array")


ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=to_plain)


def explain_failure(record: Record) -> str:
    """Names the key whose value cannot be JSON."""
    for key, value in record.items():
        try:
            ENCODER.encode(value)
        except (TypeError, RecursionError) as error:
            return f"{key}: {error}"
        except ValueError:
            return f"{key} has NaN or infinity"
    return "its keys must be strings"


def encode_records(records: Iterable[Record], max_bytes: int) -> bytearray:
    if isinstance(records, Mapping):
        raise InputError("give a list of records, and not one record or its columns")
    lines = bytearray()
    for index, record in enumerate(records):
        if not isinstance(record, Mapping):
            kind = type(record).__name__
            raise RecordError(f"records[{index}]: must be a dict, not {kind}")
        try:
            lines += ENCODER.encode(record).encode() + b"\n"
        except (TypeError, ValueError, RecursionError) as error:
            raise RecordError(f"records[{index}]: {explain_failure(record)}") from error
        if len(lines) > max_bytes:
            raise InputError(
                f"the call's records take more than max_call_size, which is "
                f"{max_bytes:,} bytes of JSON. Give them in several calls."
            )
    return lines
