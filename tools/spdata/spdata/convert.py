"""Takes the records from the inputs to the stores, or to standard output."""

import itertools
import json
import os
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .encode import Encoder, Result
from .errors import InputError, RecordError, excerpt
from .options import Options
from .pipeline import encode_all, read_fields
from .preferences import is_preference
from .provenance import Provenance
from .readers import RawRecord, read_inputs
from .records import Record
from .store import StoreWriter
from .store_folder import check_destination
from .summary import Summary, show
from .tally import Tally
from .tokenizer import Tokenizer, load_tokenizer
from .tokenizer_files import save_tokenizer

# A stream is trained on before it ends, so its warnings cannot wait for the end.
EARLY_NOTICE_RECORDS = 1000


class Destination:
    """A store, standard output (`-`), or nowhere."""

    def __init__(self, name: str | None, task: str, cleanup: ExitStack) -> None:
        self.name, self.summary = name, Summary(task)
        self.store = None
        if name and name != "-":
            self.store = cleanup.enter_context(closing(StoreWriter(name, task)))

    def add(self, record: Record) -> None:
        self.summary.add(record)
        if self.store:
            self.store.add(record)
        elif self.name:
            print(json.dumps(record.to_json(), separators=(",", ":")))


def choose_held_out(share: float, seed: int) -> Iterator[bool]:
    """One record, at random, from each run of 1/share; the total is not known."""
    if share == 0:
        yield from itertools.repeat(False)
    generator = random.Random(seed)
    for run in itertools.count():
        size = round((run + 1) / share) - round(run / share)
        chosen = generator.randrange(size)
        yield from (index == chosen for index in range(size))


def choose_task(options: Options, first: list[RawRecord]) -> str:
    if options.task:
        return options.task
    with suppress(RecordError):
        if first and is_preference(read_fields(first[0], options.columns)):
            return "reward"
    return "lm"


def check_destinations(options: Options) -> None:
    names = [options.data, options.eval_data if options.eval_split else None]
    folders = [name for name in names if name and name != "-"]
    if (
        len({Path(name).resolve() for name in folders}) < len(folders)
        or names[1] == "-"
    ):
        raise InputError("--eval-data must name a folder of its own")
    for name in folders:
        check_destination(name)


def report(options: Options, train: Destination, held: Destination) -> list[str]:
    lines = [*train.summary.histogram(), f"{train.name}: {train.summary.counts()}"]
    if options.seq_len:
        lines.append(train.summary.packing(options.seq_len))
    if held.name:
        lines.append(f"{held.name}: {held.summary.counts()}")
    return lines


def show_result(result: Result, number: int, tokenizer: Tokenizer) -> str:
    count = len(result.records)
    parts = [f", sequence {at} of {count}" * (count > 1) for at in range(1, count + 1)]
    return "\n".join(
        show(record, f"record {number}{part}", tokenizer)
        for record, part in zip(result.records, parts, strict=True)
    )


def describe_tokenizer(
    name: str,
    tokenizer: Tokenizer,
    overrides: dict[str, object],
    tally: Tally,
    generates: bool,
) -> dict[str, Any]:
    """The manifest's `tokenizer`. The most frequent stop token is the first."""
    tokens = [token for token, _ in tally.stop_tokens.most_common()]
    stops = list(map(tokenizer.convert_tokens_to_ids, tokens))
    # A base model's EOS is seldom what its chat template ends a turn with.
    others = [stop for stop in stops if stop != tokenizer.eos_token_id]
    if others and generates:
        overrides = {"eos_token_id": others[0]} | overrides
    return {"name": name, "overrides": overrides, "stop_token_ids": stops}


def describe_stops(tokenizer: Tokenizer, tally: Tally, is_stream: bool) -> list[str]:
    others = [token for token in tally.stop_tokens if token != tokenizer.eos_token]
    if not others:
        return []
    outcome = (
        "A stream does not carry that to the export, so add it to eos_token_id in "
        "generation_config.json."
        if is_stream
        else "The store records that for the export."
    )
    names = " or ".join(map(excerpt, others))
    return [f"turns end with {names}, which is not the tokenizer's EOS. {outcome}"]


def check_counts(options: Options, train: Destination, held: Destination) -> None:
    if not train.summary.records:
        raise InputError(f"{', '.join(options.inputs)}: has no records to train on")
    if held.name and not held.summary.records:
        raise InputError(
            f"--eval-split {options.eval_split} holds out none of "
            f"{train.summary.records:,} records. Give a larger share."
        )


def writes_store(options: Options) -> bool:
    return bool(options.data and (options.data != "-" or options.eval_split))


def is_up_to_date(options: Options) -> bool:
    names = [options.data, *[options.eval_data] * bool(options.eval_split)]
    stores = [Path(name) for name in names if name and os.path.isdir(name)]
    return len(stores) == len(names) and all(map(Provenance(options).has_made, stores))


def convert(options: Options) -> None:
    check_destinations(options)
    if options.reuse and is_up_to_date(options):
        print(f"{options.data}: is up to date")
        return
    raw = read_inputs(options)
    tokenizer, overrides = load_tokenizer(options)
    holds_out = bool(options.data and options.eval_split)
    is_stream = options.data == "-"
    provenance = Provenance(options) if writes_store(options) else None
    first = list(itertools.islice(raw, 1))
    task = choose_task(options, first)
    messages = sys.stderr if is_stream else sys.stdout
    tally = Tally(options.skip_bad_records)

    with ExitStack() as cleanup:
        cleanup.callback(tally.print_notices)
        train = Destination(options.data, task, cleanup)
        held = Destination(options.eval_data if holds_out else None, task, cleanup)
        outcomes = encode_all(
            itertools.chain(first, raw),
            Encoder(tokenizer, task, options),
            options.columns,
            options.workers if options.data else 1,
        )
        results = tally.filter(cleanup.enter_context(closing(outcomes)))
        if not options.data:
            results = itertools.islice(results, options.show)
        # The bar shows only on a terminal.
        bar = tqdm(results, unit=" records", unit_scale=True, leave=False, disable=None)
        choices = choose_held_out(options.eval_split if holds_out else 0, options.seed)
        for number, result in enumerate(cleanup.enter_context(bar), 1):
            if number <= options.show:
                tqdm.write(show_result(result, number, tokenizer), messages)
            # A chat's turns stay together, or evaluation would see trained text.
            destination = held if next(choices) else train
            for record in result.records:
                destination.add(record)
            if is_stream and number == EARLY_NOTICE_RECORDS:
                tally.print_notices(" so far")

        check_counts(options, train, held)
        # A reward model generates nothing, but DPO can train on the same store.
        generates = task != "reward"
        about: dict[str, object] = {
            "tokenizer": describe_tokenizer(
                options.tokenizer, tokenizer, overrides, tally, generates
            ),
            "turns_apart": tally.has_turns_apart,
        }
        if task == "classify":
            about["label_names"] = options.label_names
        for store in (held.store, train.store):
            if store and provenance:
                made_from = {"made_from": provenance.describe(store.folder)}
                store.commit(partial(save_tokenizer, tokenizer), about | made_from)
    lines = tally.describe()
    if options.data:
        stops = describe_stops(tokenizer, tally, is_stream) if generates else []
        lines = [*report(options, train, held), *stops, *lines]
    for line in lines:
        print(line, file=messages)
