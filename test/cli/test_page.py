"""The HTML report, in Firefox."""

import json
import os
import sys
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from harness.programs import ROOT, run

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
    for report in (page, numbers):
        run(
            "spcc",
            graph,
            seq_len=4096,
            mesh="dp=2,sp=2",
            zero=3,
            device="h100",
            report=report,
        )
    browser.get(page.as_uri())

    def find(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    assert not find("img, script, link, iframe")
    rows = [row.text for row in find("#collectives tr")[1:]]
    assert len(rows) == sum(
        x["count"] for x in json.loads(numbers.read_text())["collectives"]
    )
    assert any(NAME in row and "Ulysses" in row for row in rows)
    assert any("ZeRO: gathers weights" in row for row in rows)
    assert "predicted for h100" in find("pre")[0].text

    chart = find("#memory")[0].rect
    heights = [area.rect["height"] for area in find("#memory path[fill]")]
    assert heights == sorted(heights, reverse=True)
    assert 0.7 * chart["height"] < heights[0] < chart["height"]
    assert len({bar.rect["y"] for bar in find("#streams rect")}) == 2
