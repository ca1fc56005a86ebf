"""What a store was made from, so that sprun can tell when it is out of date."""

import json
import os
from pathlib import Path
from typing import Any

import xxhash

from .errors import InputError
from .options import Options
from .readers import format_of, is_dataset, list_files
from .store_folder import MANIFEST

# The options that change a store's records, but for the paths among them.
TOKENIZING_OPTIONS = (
    "task",
    "columns",
    "label_names",
    "text_by",
    "split",
    "subset",
    "eos_token",
    "pad_token",
    "add_tokens",
    "turns",
    "template_args",
    "eval_split",
    "seed",
    "skip_bad_records",
)
TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
)
BLOCK_BYTES = 2**20


def describe_file(path: Path) -> dict[str, object]:
    try:
        status, digest = path.stat(), xxhash.xxh3_64()
        with path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                digest.update(block)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    return {
        "size": status.st_size,
        "mtime_ns": status.st_mtime_ns,
        "xxh3": digest.hexdigest(),
    }


def list_input_files(path: Path) -> list[Path]:
    """None for a pipe or a hub name, which cannot be read twice or has no files."""
    if path.is_dir():
        return [f for f in list_files(path) if is_dataset(path) or format_of(f)]
    return [path] if path.is_file() and not str(path).startswith("/dev/") else []


def list_model_files(path: Path) -> list[Path]:
    """Of a tokenizer's folder, or a template's own file."""
    files = [path / name for name in TOKENIZER_FILES] if os.path.isdir(path) else [path]
    return list(filter(os.path.isfile, files))


def describe_job(options: Options, job: dict[str, object]) -> dict[str, object]:
    """The job file's own values, which sprun can compare without parsing them."""
    keys = ["inputs", "tokenizer", "chat_template", *TOKENIZING_OPTIONS]
    if "tokenizer" not in job:
        keys.append("model")
    if not options.eval_split:
        keys.remove("seed")
    # One store serves reward and dpo, and sprun checks its task against the plan's.
    keys.remove("task")
    return {key: job.get(key) for key in keys}


class Provenance:
    """Taken before the inputs are read, so that a change meanwhile shows as one."""

    def __init__(self, options: Options) -> None:
        self.options = options
        names = [name for name in options.inputs if name != "-"]
        paths = [path for name in names for path in list_input_files(Path(name))]
        for name in filter(None, (options.tokenizer, options.chat_template)):
            paths += list_model_files(Path(name))
        self.files = {path: describe_file(path) for path in paths}

    def describe(self, store: Path) -> dict[str, object]:
        """Paths are relative to the store, so a project's folder can be moved."""

        def locate(name: str | Path) -> str:
            # A link is kept, since it may be pointed at a newer file.
            path = Path(name)
            real = (
                path.parent.resolve() / path.name
                if path.is_symlink()
                else path.resolve()
            )
            return os.path.relpath(real, store)

        def place(name: str) -> dict[str, str]:
            is_path = name != "-" and os.path.exists(name)
            return {"path": locate(name)} if is_path else {"name": name}

        options = self.options
        job = {} if options.job is None else {"job": describe_job(options, options.job)}
        return job | {
            "inputs": list(map(place, options.inputs)),
            "tokenizer": place(options.tokenizer),
            "chat_template": options.chat_template and place(options.chat_template),
            "options": {name: getattr(options, name) for name in TOKENIZING_OPTIONS},
            "files": [{"path": locate(p)} | about for p, about in self.files.items()],
        }

    def has_made(self, store: Path) -> bool:
        """Whether the store is of just these files and options. A pipe never is."""

        def essence(origin: Any) -> object:
            files = [(file["path"], file["xxh3"]) for file in origin["files"]]
            return origin | {"job": None, "files": files}

        if any(
            name == "-" or (os.path.exists(name) and not list_input_files(Path(name)))
            for name in self.options.inputs
        ):
            return False
        try:
            recorded = json.loads((store / MANIFEST).read_bytes())["made_from"]
            return essence(recorded) == essence(self.describe(store.resolve()))
        except (OSError, ValueError, KeyError, TypeError):
            return False
