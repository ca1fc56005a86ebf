"""The HTML report, in Firefox."""

import json
import os
import sys
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from harness.programs import ROOT, run
from harness.savings import LLAMA_8B, write_config

NAME = "</title></td><img src=x onerror=alert(1)>&amp;"


@pytest.fixture(scope="module")
def browser():
    programs = Path(sys.prefix, "bin")
    options = webdriver.FirefoxOptions()
    options.binary_location = str(programs / "FirefoxApp" / "firefox")
    options.add_argument("-headless")
    # It has a file to show, and nothing to look up.
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    libraries = {"LD_LIBRARY_PATH": str(Path(sys.prefix, "lib"))}
    service = webdriver.FirefoxService(
        str(programs / "geckodriver"), env={**os.environ, **libraries}
    )
    with webdriver.Firefox(options, service) as driver:
        yield driver


def test_the_page_shows_the_plan_and_keeps_names_as_text(work, browser):
    text = (ROOT / "docs/examples/graph/parallel.mlir").read_text()
    line = next(line for line in text.splitlines() if "graph.attention" in line)
    graph = work.path("model.mlir")
    graph.write_text(text.replace(line, f'{line} loc("{NAME}")'))
    page, numbers = work.path("job.html"), work.path("job.json")
    options = {"seq_len": 4096, "mesh": "dp=2,sp=2", "zero": 3, "device": "h100"}
    run("spcc", graph, report=numbers, **options)
    memory = json.loads(numbers.read_text())["memory"]
    budget = memory["device_bytes"] + memory["reserve_bytes"]
    run("spcc", graph, report=page, memory=budget, **options)
    browser.get(page.as_uri())

    def find(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    assert not find("img, script, link, iframe")
    rows = [row.text for row in find("#collectives tr")[1:]]
    report = json.loads(numbers.read_text())
    counts = [int(cell.text) for cell in find("#collectives td:nth-child(5)")]
    assert sum(counts) == sum(x["count"] for x in report["collectives"])
    assert any(NAME in row and "Ulysses" in row for row in rows)
    assert any("ZeRO: gathers weights" in row for row in rows)
    assert "predicted for h100" in find("pre")[0].text

    assert find("h1")[0].text == str(graph)
    job = find("#job")[0].text
    assert "tokens a step 8,192, in 2 rows" in job
    assert f"predicted MFU {report['mfu']:.1%}" in job

    # The plan fills the budget, up to the reserve's band.
    assert "budget" in find("#budget text")[0].text
    band = find("#budget rect")[0].rect
    heights = [area.rect["height"] for area in find("#memory path[fill]")]
    assert heights == sorted(heights, reverse=True)
    top = find("#memory path[fill]")[0].rect["y"]
    assert top == pytest.approx(band["y"] + band["height"], abs=3)
    assert len({bar.rect["y"] for bar in find("#streams rect")}) == 2


def test_the_page_does_not_grow_with_the_layers(work):
    def count_rows(layers):
        config = write_config(work, {**LLAMA_8B, "num_hidden_layers": layers})
        page = work.path("job.html")
        run("spcc", config, seq_len=64, mesh="sp=2,tp=2", zero=3, report=page)
        return page.read_text().partition('id="collectives"')[2].count("<tr>")

    assert 10 < count_rows(3) == count_rows(12) < 50
