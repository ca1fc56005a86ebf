"""Reads YAML with the types of YAML 1.2, as spcc and sprun do.

PyYAML's own are those of 1.1, where 3e-4 is a word and `no` is false.
"""

import itertools
import re
from pathlib import Path

import yaml

from .errors import InputError

# Aliases can make a short file describe a huge value, or an endless one.
MOST_VALUES, MOST_LEVELS = 100_000, 64


def convert_plain(text: str) -> object:
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    is_real = re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text)
    return float(text) if is_real else text


def read_yaml(path: Path, text: str) -> object:
    counter = itertools.count()

    def refuse(line: int, reason: str) -> InputError:
        return InputError(f"{path}:{line + 1}: is not valid YAML: {reason}")

    def convert(node: yaml.Node, depth: int) -> object:
        if next(counter) > MOST_VALUES or depth > MOST_LEVELS:
            limits = f"it has over {MOST_VALUES:,} values, or over {MOST_LEVELS} levels"
            raise refuse(node.start_mark.line, limits)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else convert_plain(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        mapping = {}
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise refuse(key.start_mark.line, "a key must be a word")
            if key.value in mapping:
                raise refuse(key.start_mark.line, f"{key.value} is given twice")
            mapping[key.value] = convert(value, depth + 1)
        return mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise refuse(error.problem_mark.line, error.problem) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: is not valid YAML: {error}") from None
    return root and convert(root, 0)
