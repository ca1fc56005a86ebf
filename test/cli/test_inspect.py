"""`sprun inspect --data` draws a row's mask."""

from xml.etree import ElementTree

import torch

from harness import masks
from harness.preferences import make_groups
from harness.programs import refused, run

SEEN_COLOURS = ("#e08a00", "#1f5fa8")


def test_the_terminal_shows_a_shared_prompt(work, llama):
    plan = work.compile(llama, task="reward", seq_len=6)
    said = run(
        "sprun", "inspect", plan, data=work.data(make_groups([(2, 2, 1)]))
    ).stdout
    assert "row 1 has 5 of 6 tokens, from 1 record" in said
    assert [line[1:-1:2] for line in said.splitlines() if line.startswith("│")] == [
        "▒·····",
        "▒▒····",
        "▒▒▒···",
        "▒▒▒▒··",
        "▒▒··▒·",
        "······",
    ]


def test_tiles_are_counted(work, llama):
    plan = work.compile(llama, task="reward", seq_len=320)
    data = work.data(make_groups([(128, 128, 64)]))
    said = run("sprun", "inspect", plan, data=data).stdout
    assert "tiles of 64: 12 skipped, 5 partial, 8 full" in said


def test_the_svg_holds_every_familys_mask(work, llama):
    length = 197
    plan, records = work.compile(llama, seq_len=length), masks.make_families(length)
    data, svg = work.data(records), work.path("mask.svg")
    for row, record in enumerate(records, 1):
        run("sprun", "inspect", plan, data=data, row=row, svg=svg)
        drawn = torch.zeros(length, length, dtype=torch.bool)
        for cells in ElementTree.parse(svg).find("{*}svg"):
            x, y, width = (int(cells.get(name)) for name in ("x", "y", "width"))
            drawn[y, x : x + width] = cells.get("fill") in SEEN_COLOURS
        assert torch.equal(drawn, masks.dense_mask(record))


def test_a_row_past_the_data(work, llama):
    data = work.data([{"input_ids": [1, 2]}])
    message = refused("sprun", "inspect", work.compile(llama), data=data, row=2)
    assert "--row 2: the data fills 1 row" in message
