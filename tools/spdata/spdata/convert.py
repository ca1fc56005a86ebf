"""Takes the records from the inputs to the stores, or to standard output."""

import itertools
import json
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tqdm import tqdm

from .encode import Encoder
from .errors import InputError, RecordError
from .options import Options
from .pipeline import Outcome, encode_all, read_fields
from .readers import RawRecord, read_inputs
from .records import Record
from .shapes import is_preference
from .store import StoreWriter, check_destination
from .summary import Summary, counted, show
from .tokenizer import describe_overrides, load_tokenizer

BAD_RECORDS_SHOWN = 5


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


class Screen:
    """Passes the good records on, and counts the rest."""

    def __init__(self, skips_bad: bool) -> None:
        self.skips_bad = skips_bad
        self.bad = self.blank = 0

    def filter(self, outcomes: Iterable[Outcome]) -> Iterator[Record]:
        for outcome in outcomes:
            if outcome is None:
                self.blank += 1
            elif not isinstance(outcome, RecordError):
                yield outcome
            elif not self.skips_bad:
                raise InputError(
                    f"{outcome}\n--skip-bad-records would leave such records out."
                )
            else:
                self.bad += 1
                if self.bad <= BAD_RECORDS_SHOWN:
                    tqdm.write(f"spdata: skipped {outcome}", sys.stderr)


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


def report(
    options: Options, screen: Screen, train: Destination, held: Destination
) -> list[str]:
    lines = [*train.summary.histogram(), f"{train.name}: {train.summary.counts()}"]
    if options.seq_len:
        lines.append(train.summary.packing(options.seq_len))
    if held.name:
        lines.append(f"{held.name}: {held.summary.counts()}")
    if screen.bad:
        lines.append(f"skipped {counted(screen.bad, 'bad record')}")
    if screen.blank:
        lines.append(f"left out {counted(screen.blank, 'record')} with no text")
    return lines


def convert(options: Options) -> None:
    check_destinations(options)
    raw = read_inputs(options)
    tokenizer = load_tokenizer(options)
    first = list(itertools.islice(raw, 1))
    task = choose_task(options, first)
    messages = sys.stderr if options.data == "-" else sys.stdout
    screen = Screen(options.skip_bad_records)

    with ExitStack() as cleanup:
        train = Destination(options.data, task, cleanup)
        holds_out = options.data and options.eval_split
        held = Destination(options.eval_data if holds_out else None, task, cleanup)
        outcomes = encode_all(
            itertools.chain(first, raw),
            Encoder(tokenizer, task, options.label_names),
            options.columns,
            options.workers if options.data else 1,
        )
        records = screen.filter(cleanup.enter_context(closing(outcomes)))
        if not options.data:
            records = itertools.islice(records, options.show)
        # The bar shows only on a terminal.
        bar = tqdm(records, unit=" records", unit_scale=True, leave=False, disable=None)
        choices = choose_held_out(options.eval_split if holds_out else 0, options.seed)
        for number, record in enumerate(cleanup.enter_context(bar), 1):
            if number <= options.show:
                tqdm.write(show(record, number, tokenizer), messages)
            (held if next(choices) else train).add(record)

        if not train.summary.records:
            raise InputError(f"{', '.join(options.inputs)}: has no records to train on")
        if held.name and not held.summary.records:
            raise InputError(
                f"--eval-split {options.eval_split} holds out none of "
                f"{train.summary.records:,} records. Give a larger share."
            )
        about: dict[str, object] = {
            "name": options.tokenizer,
            "overrides": describe_overrides(options, tokenizer),
        }
        for destination in (held, train):
            if destination.store:
                destination.store.commit(
                    tokenizer.save_pretrained, about, options.label_names
                )
    if options.data:
        print(*report(options, screen, train, held), sep="\n", file=messages)
