"""Drives sprun's sharded training engine from a Python loop."""

from spcc.engine import Engine
from spcc.errors import EngineError, InputError, RecordError
from spcc.records import Record

__all__ = ["Engine", "EngineError", "InputError", "Record", "RecordError"]
