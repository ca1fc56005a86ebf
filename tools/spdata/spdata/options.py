"""spdata's options, from the command line and the job file."""

import argparse
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from .errors import InputError, excerpt
from .job_file import SHARED_OPTIONS, as_word, read_job_file
from .spelling import suggest
from .store import FORMAT_VERSION

# Their records have values for each token, which only JSON Lines can hold.
STORELESS_TASKS = ("rl", "distill")
TASKS = tuple(
    task for task in SHARED_OPTIONS["task"]["choices"] if task not in STORELESS_TASKS
)


@dataclass(frozen=True)
class Options:
    inputs: list[str]
    tokenizer: str
    data: str | None
    task: str | None
    columns: dict[str, str]
    label_names: list[str]
    text_by: str
    split: str
    subset: str | None
    chat_template: str | None
    template_args: dict[str, object]
    turns: str
    eos_token: str | None
    pad_token: str | None
    add_tokens: list[str]
    eval_split: float
    eval_data: str | None
    seed: int
    seq_len: int | None
    show: int
    skip_bad_records: bool
    workers: int
    reuse: bool
    # All that the job file says, if there is one.
    job: dict[str, object] | None


class Parser(argparse.ArgumentParser):
    origin = ""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.origin}{message}. See spdata --help.")


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, not {excerpt(text)}")
    return int(text)


def count(text: str) -> int:
    if natural(text) == 0:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def token_count(text: str) -> int:
    """Such as 4096 or 128k."""
    shift = {"k": 10, "m": 20}.get(text[-1:].lower(), 0)
    return count(text[:-1] if shift else text) << shift


def fraction(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 0 and below 1, not {text}")
    return float(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def renamings(text: str) -> dict[str, str]:
    """From a column's name in the data to the name that spdata knows."""
    pairs = [pair.lower().split("=") for pair in names(text)]
    if any(len(pair) != 2 for pair in pairs):
        raise argparse.ArgumentTypeError(
            "must be like question=prompt,reply=completion"
        )
    return {old.strip(): new.strip() for old, new in pairs}


def task_name(text: str) -> str:
    if text in STORELESS_TASKS:
        raise argparse.ArgumentTypeError(
            f"spdata makes no records for {text}. Give sprun the JSON Lines that "
            "docs/rl.md describes"
        )
    return text


def json_object(text: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    example = '{"enable_thinking": false}'
    raise argparse.ArgumentTypeError(
        f"must be a JSON object like '{example}', not {excerpt(text)}"
    )


def make_parser() -> Parser:
    parser = Parser(
        prog="spdata",
        description="Turns text, chats and preferences into a token store for sprun.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="files, folders or hub names; - is standard input",
    )
    add(
        "--tokenizer",
        metavar="MODEL",
        help="a model's folder or cached hub name (required)",
    )
    add(
        "-o",
        "--data",
        metavar="DIR",
        help="the store to write; - streams records as JSON Lines",
    )
    add(
        "--task",
        type=task_name,
        choices=TASKS,
        help="(default: lm, or reward for preference data)",
    )
    add(
        "--columns",
        type=renamings,
        default={},
        metavar="OLD=NEW,...",
        help="rename columns (default: none)",
    )
    add(
        "--label-names",
        type=names,
        default=[],
        metavar="A,B,...",
        help="for classify, the labels in order (default: they are numbers)",
    )
    add(
        "--text-by",
        choices=("line", "paragraph", "file"),
        default="line",
        help="what a document is in a text file (default: line)",
    )
    add(
        "--split",
        default="train",
        metavar="NAME",
        help="of a saved or hub dataset (default: train)",
    )
    add("--subset", metavar="NAME", help="of a hub dataset (default: its own default)")
    add(
        "--chat-template",
        metavar="TEMPLATE",
        help="a Jinja file, a template, or a MODEL to take it from "
        "(default: the tokenizer's)",
    )
    add(
        "--template-args",
        type=json_object,
        default={},
        metavar="JSON",
        help="variables for the chat template, such as enable_thinking (default: none)",
    )
    add(
        "--turns",
        choices=("auto", "whole", "each"),
        default="auto",
        help="a chat is one sequence, or one for each trained turn (default: auto, "
        "which takes each where the whole chat's rendering loses something)",
    )
    add("--eos-token", metavar="TOKEN", help="(default: the tokenizer's)")
    add("--pad-token", metavar="TOKEN", help="(default: the tokenizer's)")
    add(
        "--add-tokens",
        type=names,
        default=[],
        metavar="A,B,...",
        help="new special tokens, which spcc needs too (default: none)",
    )
    add(
        "--eval-split",
        type=fraction,
        default=0.0,
        metavar="X",
        help="the share of records to hold out (default: 0)",
    )
    add("--eval-data", metavar="DIR", help="the store for those (default: DIR-eval)")
    add(
        "--seed", type=natural, default=0, metavar="N", help="chooses them (default: 0)"
    )
    add(
        "--seq-len",
        type=token_count,
        metavar="N",
        help="report the packing to expect at this row length (default: none)",
    )
    add(
        "--show",
        type=natural,
        default=0,
        metavar="N",
        help="print N records with the trained tokens marked (default: 0)",
    )
    add(
        "--skip-bad-records",
        action="store_true",
        help="count bad records and go on (default: stop at the first)",
    )
    add(
        "--workers",
        type=count,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="processes that tokenize (default: one for each core)",
    )
    add(
        "--reuse",
        action="store_true",
        help="keep a store that was made from the same files and options "
        "(default: make it again)",
    )
    add(
        "--config",
        metavar="FILE",
        help="a YAML or JSON file of options; the command line wins",
    )
    add(
        "--version", action="version", version=f"spdata (store format {FORMAT_VERSION})"
    )
    return parser


def job_defaults(path: Path, job: dict[str, object]) -> argparse.Namespace:
    settings = dict(job)
    # An adapter's tokenizer may have tokens that its base model's lacks.
    weights = path.parent / os.path.expanduser(str(settings.get("weights")))
    if all(
        os.path.exists(weights / name)
        for name in ("adapter_config.json", "tokenizer.json")
    ):
        settings.setdefault("tokenizer", settings["weights"])
    if "model" in settings:
        settings.setdefault("tokenizer", settings["model"])
    words, inputs = [], settings.pop("inputs", [])
    for name, value in settings.items():
        # A list is a mix of stores for sprun, and no place to write one.
        is_mix = name == "data" and isinstance(value, list)
        if name in Options.__dataclass_fields__ and value is not False and not is_mix:
            flag = "--" + name.replace("_", "-")
            words.append(
                flag if value is True else f"{flag}={as_word(name, value, path.parent)}"
            )
    parser = make_parser()
    parser.origin = f"{path}: "
    defaults = parser.parse_args(words)
    # The flag's way of splitting them is not for names that hold commas.
    for name in ("label_names", "add_tokens"):
        if isinstance(listed := settings.get(name), list):
            setattr(defaults, name, list(map(str, listed)))
    defaults.inputs = [
        as_word("inputs", value, path.parent)
        for value in (inputs if isinstance(inputs, list) else [inputs])
    ]
    return defaults


def describe_unknown_flag(word: str) -> str:
    flag = word.partition("=")[0]
    name = flag.lstrip("-").lower().replace("_", "-")
    keys = Options.__dataclass_fields__.keys() - {"inputs", "job"}
    own = [key.replace("_", "-") for key in (*keys, "config", "help", "version")]
    if name in SHARED_OPTIONS and name not in own:
        remedy = " Give --tokenizer MODEL." if name == "model" else ""
        return f"{flag} is an option of spcc or sprun, and not of spdata.{remedy}"
    return f"unknown option {excerpt(flag)}.{suggest(name, own, '--')}"


def parse_options(words: Sequence[str]) -> Options:
    parser = make_parser()
    _, rest = parser.parse_known_intermixed_args(words)
    if flags := [word for word in rest if re.match(r"--?[^\W\d]", word)]:
        lines = [*map(describe_unknown_flag, flags), "See spdata --help."]
        raise InputError("\n".join(lines))
    given = parser.parse_intermixed_args(words)
    job = read_job_file(Path(given.config)) if given.config else None
    if job is not None:
        defaults = job_defaults(Path(given.config), job)
        inputs = given.inputs or defaults.inputs
        del defaults.inputs
        parser.set_defaults(**vars(defaults))
        given = parser.parse_intermixed_args(words)
        given.inputs = inputs
    del given.config
    if not given.inputs:
        parser.error("give at least one INPUT")
    if not given.tokenizer:
        parser.error("--tokenizer MODEL is required")
    if not given.data and not given.show:
        parser.error("there is nothing to do. Give -o DIR, or --show N")
    if given.eval_split and given.data and not given.eval_data:
        if given.data == "-":
            parser.error("with -o -, --eval-split needs --eval-data DIR")
        given.eval_data = given.data.rstrip("/") + "-eval"
    return Options(**vars(given), job=job)
