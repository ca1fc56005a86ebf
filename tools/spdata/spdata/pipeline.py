"""Encodes records on all cores, in order, with a bounded number in flight."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor

from .encode import Encoder, Result
from .errors import RecordError
from .fields import Fields
from .readers import RawRecord
from .text_formats import JsonText, parse_json

CHUNK_RECORDS = 256
CHUNK_CHARACTERS = 2**20

# An error names the record's file and line.
Outcome = Result | RecordError


def read_fields(raw: RawRecord, renamed: dict[str, str]) -> Fields:
    if isinstance(raw.value, RecordError):
        raise raw.value
    value = parse_json(raw.value) if isinstance(raw.value, JsonText) else raw.value
    return Fields(value, renamed=renamed)


class Worker:
    # Set before the processes fork, so that each has the tokenizer loaded.
    encoder: Encoder
    renamed: dict[str, str]

    @classmethod
    def encode(cls, chunk: list[RawRecord]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        for raw in chunk:
            try:
                result = cls.encoder.encode(read_fields(raw, cls.renamed))
                result.where = raw.where
                outcomes.append(result)
            except RecordError as error:
                outcomes.append(type(error)(f"{raw.where}: {error}"))
        return outcomes


def start_worker() -> None:
    """If spdata is killed, the pool would leave its workers waiting for good."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def weigh(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(weigh, value.values()))
    if isinstance(value, list) and value and not isinstance(value[0], int):
        return sum(map(weigh, value))
    return len(value) if isinstance(value, str | list) else 1


def make_chunks(records: Iterable[RawRecord]) -> Iterator[list[RawRecord]]:
    chunk, size = [], 0
    for record in records:
        chunk.append(record)
        size += weigh(record.value)
        if len(chunk) == CHUNK_RECORDS or size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def encode_all(
    records: Iterable[RawRecord],
    encoder: Encoder,
    renamed: dict[str, str],
    workers: int,
) -> Generator[Outcome, None, None]:
    Worker.encoder, Worker.renamed = encoder, renamed
    if workers == 1:
        for chunk in make_chunks(records):
            yield from Worker.encode(chunk)
        return

    pool = ProcessPoolExecutor(
        workers,
        multiprocessing.get_context("fork"),
        initializer=start_worker,
    )
    pending: deque[Future[list[Outcome]]] = deque()
    try:
        for chunk in make_chunks(records):
            pending.append(pool.submit(Worker.encode, chunk))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
