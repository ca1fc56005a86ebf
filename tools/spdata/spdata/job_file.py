"""Reads the JSON or YAML file that --config names."""

import json
import os
from pathlib import Path

from .errors import InputError, excerpt
from .spelling import suggest
from .yaml_file import read_yaml

# One job file serves all three programs, and this file lists its keys.
DECLARED = json.loads(Path(__file__).with_name("options.json").read_text())
SHARED_OPTIONS = {option["name"]: option for option in DECLARED["options"]}
JOB_KEYS = [
    name.replace("-", "_") for name in (*DECLARED["spdata_only"], *SHARED_OPTIONS)
]
# Of other trainers' keys, spdata reads the twins and checks those about data.
RECIPE = json.loads(Path(__file__).with_name("recipe_keys.json").read_text())
RECIPE_KEYS = [
    key.partition(".")[0]
    for section in ("twins", "synonyms", "values", "advice", "inert")
    for key in RECIPE[section]
]


def check_recipe_value(origin: str, name: str, value: object) -> None:
    accepted = RECIPE["values"].get(name, {})
    if not isinstance(value, bool) or json.dumps(value) not in accepted:
        advice = RECIPE["advice"].get(name) or f"only {min(accepted)} is supported."
        raise InputError(f"{origin} is {excerpt(value)}: {advice}")


def read_job_file(path: Path) -> dict[str, object]:
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    try:
        text = path.read_text("utf-8-sig")
        job = read_yaml(path, text) if is_yaml else json.loads(text)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}: is not valid JSON: {error.msg}"
        ) from None
    except (ValueError, RecursionError):
        form = "YAML" if is_yaml else "JSON"
        raise InputError(f"{path}: is not UTF-8 {form} of a sane depth") from None
    if not isinstance(job, dict) and is_yaml:
        raise InputError(f"{path}: must hold one YAML document of keys and values")
    if not isinstance(job, dict):
        raise InputError(f"{path}: must hold a JSON object, not {excerpt(job)}")

    spellings = {key: key.lower().replace("-", "_") for key in job}
    known = JOB_KEYS + RECIPE_KEYS
    if unknown := [key for key, name in spellings.items() if name not in known]:
        raise InputError(
            "\n".join(
                f"{path}: unknown key {excerpt(key)}." + suggest(spellings[key], known)
                for key in unknown
            )
        )
    settings: dict[str, object] = {}
    for key, value in job.items():
        name = RECIPE["twins"].get(spellings[key], spellings[key])
        if name in RECIPE["about_data"] and value is not None:
            check_recipe_value(f"{path}: {key}", name, value)
        if value is not None and settings.get(name, value) != value:
            raise InputError(f"{path}: {key}: is given twice. Keep one.")
        if value is not None:
            settings[name] = value
    return settings


def as_word(name: str, value: object, folder: Path) -> str:
    """A job file's value as it would be typed, with its path resolved."""
    if isinstance(value, dict) and name == "columns":
        return ",".join(f"{old}={new}" for old, new in value.items())
    word = json.dumps(value) if isinstance(value, dict) else str(value)
    path = folder / os.path.expanduser(word)
    may_be_path = name in ("inputs", "tokenizer", "chat_template")
    is_path = name in ("data", "eval_data") or (
        may_be_path and (os.path.exists(path) or os.path.exists(word))
    )
    return str(path) if is_path and word != "-" else word
