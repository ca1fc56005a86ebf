"""The runtime's folders depend only downwards, and only data/ knows the tasks."""

import re
from pathlib import Path

RUNTIME = Path(__file__).parents[2] / "runtime"
# From the top. A folder may include its own layer and those below it.
LAYERS = [
    ["cli"],
    ["serve"],
    ["train"],
    ["engine"],
    ["checkpoint", "model"],
    ["data", "exec", "backend"],
    ["formats"],
    ["plan", "world", "options", "schema", "support"],
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
SOURCES = sorted(
    path.relative_to(RUNTIME)
    for path in RUNTIME.rglob("*")
    if path.suffix in {".h", ".cpp", ".cu", ".cuh", ".fbs"}
)
# "reward" is also what the ranking loss computes, and "classify" is what attention
# does to a tile of its mask, so those two count only where they stand for a task.
TASK = re.compile(
    r"""\b(lm|mlm|dpo)\b | "(reward|classify)" | task\s+(reward|classify)\b
    | reward\s*model | ::(Reward|Classify)\b(?!\() | data/tasks/""",
    re.IGNORECASE | re.VERBOSE,
)


def find_includes():
    """Yields each file with each folder of the runtime that it includes."""
    for source in SOURCES:
        text = (RUNTIME / source).read_text()
        for folder in re.findall(r'^#include "(?:\.\./)*(\w+)/', text, re.MULTILINE):
            if folder in DEPTH:
                yield source, folder


def test_every_folder_has_a_layer():
    assert {source.parts[0] for source in SOURCES} == set(DEPTH)


def test_no_folder_includes_one_above_it():
    upwards = [
        f"{source} includes {folder}/"
        for source, folder in find_includes()
        if DEPTH[folder] < DEPTH[source.parts[0]]
    ]
    assert upwards == []


def test_the_engine_reads_no_options_and_prints_nothing():
    below_train = {"engine", "checkpoint", "model", "data", "exec", "formats"}
    assert [
        source
        for source, folder in find_includes()
        if folder == "options" and source.parts[0] in below_train
    ] == []
    assert [
        source
        for source in SOURCES
        if source.parts[0] in below_train
        and re.search(r"\b(f?print|f?printf|cout|cerr)\b[( ]", code_of(source))
    ] == []


def code_of(source):
    return re.sub("//.*", "", (RUNTIME / source).read_text())


def test_only_data_names_a_task():
    naming = {
        source: match[0]
        for source in SOURCES
        if (match := TASK.search((RUNTIME / source).read_text()))
    }
    assert Path("data/tasks/Dpo.cpp") in naming
    assert {k: v for k, v in naming.items() if k.parts[0] != "data"} == {}
