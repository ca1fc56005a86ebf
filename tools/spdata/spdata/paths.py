"""Refuses a tokenizer or a dataset whose files name a path out of their folder.

transformers and datasets would follow it. Links are left alone, since the Hugging
Face cache is made of them.
"""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .errors import InputError, excerpt


def leads_out(where: object, path: object) -> InputError:
    return InputError(
        f"{where}: names {excerpt(path, 300)}, which is not in its folder"
    )


def check_names(where: object, names: Iterable[object]) -> None:
    for name in names:
        if "/" in str(name) or name == "..":
            raise leads_out(where, name)


def check_tokenizer_config(model: str, config: Mapping[str, Any]) -> None:
    """Older configs name other files too, but transformers ignores those keys."""
    where = f"{model}: tokenizer_config.json"
    check_names(
        where, [*config.get("fast_tokenizer_files", []), config.get("gguf_file")]
    )
    if isinstance(templates := config.get("chat_template"), list):
        check_names(where, (template["name"] for template in templates))
    elif isinstance(templates, dict):
        check_names(where, templates)
    # These would be opened as they stand, and not in the folder.
    for key in ("vocab", "merges", "merges_file"):
        if isinstance(path := config.get(key), str) and os.path.exists(path):
            raise leads_out(where, path)


def check_saved_dataset(folder: Path) -> None:
    if (index := folder / "dataset_dict.json").exists():
        splits = json.loads(index.read_bytes())["splits"]
        check_names(index, splits)
    else:
        splits = []
    for state in (folder / split / "state.json" for split in ["", *splits]):
        if state.exists():
            files = json.loads(state.read_bytes())["_data_files"]
            check_names(state, (file["filename"] for file in files))


def check_data_files(folder: Path, files: Mapping[str, list[str]]) -> None:
    """`files` are each split's, as datasets finds them from the folder's card."""
    for paths in files.values():
        for path in paths:
            if not Path(os.path.normpath(path)).is_relative_to(folder.resolve()):
                raise leads_out(folder / "README.md", path)
