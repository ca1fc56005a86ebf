"""Writes a token store. docs/data.md describes the format."""

import json
import os
from array import array
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from .errors import InputError
from .records import Ids, Preference, Record, ids
from .store_folder import MANIFEST, make_draft, publish

FORMAT_VERSION = 1
SHARD_TOKENS = 2**24

# The lists that each record of a task has. Any may be empty.
RAGGED = {
    "lm": ("input_ids", "labels", "startend_row_indices"),
    "mlm": ("input_ids", "labels", "token_type_ids"),
    "classify": ("input_ids", "token_type_ids"),
    "preference": ("prompt_ids", "answer_ids", "answer_lengths"),
}
HOLD_TOKENS = ("input_ids", "labels", "prompt_ids", "answer_ids")


def lists_of(record: Record) -> dict[str, Ids | None]:
    if not isinstance(record, Preference):
        return vars(record)
    return {
        "prompt_ids": record.prompt_ids,
        "answer_ids": np.concatenate(record.answers),
        "answer_lengths": ids(list(map(len, record.answers))),
    }


def write_synced(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class StoreWriter:
    """Builds the store beside its folder, so an older one lasts until `commit`."""

    def __init__(self, folder: str, task: str) -> None:
        self.folder = Path(folder).resolve()
        self.kind = "preference" if task in ("reward", "dpo") else task
        self.cleanup = ExitStack()
        try:
            self.draft = self.cleanup.enter_context(make_draft(self.folder))
        except OSError as error:
            raise InputError(f"{folder}: cannot write it: {error.strerror}") from None
        self.shards: list[dict[str, object]] = []
        self.largest_token = 0
        self.start_shard()

    def start_shard(self) -> None:
        self.values = {name: array("i") for name in RAGGED[self.kind]}
        self.offsets = {name: array("q", [0]) for name in RAGGED[self.kind]}
        self.scalars: dict[str, array[int]] = defaultdict(lambda: array("i"))
        self.records = self.tokens = 0

    def add(self, record: Record) -> None:
        lists = lists_of(record)
        for name, values in self.values.items():
            if (own := lists[name]) is not None:
                values.frombytes(own.tobytes())
            self.offsets[name].append(len(values))
        if self.kind == "lm":
            self.scalars["targets"].append(record.count_targets())
            self.scalars["causal"].append(vars(record)["causal"] is not False)
        elif not isinstance(record, Preference) and record.label is not None:
            self.scalars["label"].append(record.label)
        self.records += 1
        self.tokens += len(record)
        if self.tokens >= SHARD_TOKENS:
            self.finish_shard()

    def finish_shard(self) -> None:
        tensors = {
            name: np.asarray(values)
            for name, values in (self.values | self.scalars).items()
        }
        for name in tensors.keys() & HOLD_TOKENS:
            self.largest_token = int(tensors[name].max(initial=self.largest_token))
        for name, offsets in self.offsets.items():
            tensors[f"{name}.offsets"] = np.asarray(offsets, np.int64)
        file = f"shard-{len(self.shards):05}.safetensors"
        write_synced(self.draft / file, save(tensors))
        self.shards.append(
            {"file": file, "records": self.records, "tokens": self.tokens}
        )
        self.start_shard()

    def commit(
        self, save_tokenizer: Callable[[Path], object], about: dict[str, object]
    ) -> None:
        """`about` has the manifest's keys that do not follow from the records."""
        if self.records:
            self.finish_shard()
        save_tokenizer(self.draft / "tokenizer")
        manifest = {
            "format_version": FORMAT_VERSION,
            "task": self.kind,
            "largest_token": self.largest_token,
            **about,
            "shards": self.shards,
        }
        write_synced(
            self.draft / MANIFEST, json.dumps(manifest, indent=2).encode() + b"\n"
        )
        publish(self.draft, self.folder)

    def close(self) -> None:
        self.cleanup.close()
