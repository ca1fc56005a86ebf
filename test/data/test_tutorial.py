"""The tutorial, the how-to pages, and one job file for all three programs."""

import json
import math
import os
import re
import subprocess
import sys

import pytest

from harness.hub import SMOLLM2, fetch
from harness.programs import BIN, ROOT, read_lines, refused, run
from harness.reference import TOLERANCE


def run_page(page, folder):
    """Runs its shell commands. Each YAML that it shows must be one of the examples."""
    fetch(SMOLLM2)
    examples = [path.read_text() for path in ROOT.glob("docs/examples/*/*.yaml")]
    assert set(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)) <= set(examples)
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    (folder / "docs").symlink_to(ROOT / "docs")
    # `fetch` has the files that matter, and the whole repository is much larger.
    script = re.sub(r"(?m)^hf download .*$", "", script)
    path = f"{BIN}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result


def read_how_to(name):
    return (ROOT / "docs/how-to" / name).read_text()


def test_sft_then_dpo_then_merge(tmp_path):
    printed = run_page(read_how_to("sft-dpo-merge.md"), tmp_path).stdout
    steps = read_lines(tmp_path / "chat/dpo/metrics.jsonl")
    assert steps[0]["loss"] == pytest.approx(math.log(2))
    assert steps[-1]["margin"] > 0
    assert printed.rstrip().endswith("Over and out.")


def test_qlora(tmp_path):
    run_page(read_how_to("qlora.md"), tmp_path)
    steps = read_lines(tmp_path / "chat/qlora/metrics.jsonl")
    assert steps[-1]["loss"] < steps[0]["loss"] / 2
    assert len(list(tmp_path.glob("chat/merged*/model.safetensors"))) == 2


def test_a_new_token_is_learnt_under_lora(tmp_path):
    printed = run_page(read_how_to("new-tokens.md"), tmp_path).stdout
    assert printed.rstrip().endswith("Rome.<|over|><|im_end|>")


def test_the_tutorials_commands(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    job = (ROOT / "docs/examples/chat/job.json").read_text()
    assert f"```json\n{job}```" in page

    result = run_page(page, tmp_path)
    before, after = re.findall(r'^{"loss": ([\d.]+)', result.stdout, re.MULTILINE)
    assert float(after) < float(before) / 2
    # The export rounds the norms' weights to bf16, which training had not.
    during = read_lines(tmp_path / "chat/tuned/eval.jsonl")[-1]["loss"]
    assert during == pytest.approx(float(after), rel=TOLERANCE["bf16"])
    assert result.stdout.rstrip().endswith("Over and out.")


@pytest.mark.parametrize("program", ["spdata", "spcc", "sprun"])
def test_each_program_knows_the_keys_of_all(work, program):
    helps = "".join(run(name, "--help").stdout for name in ("spdata", "spcc", "sprun"))
    keys = set(re.findall(r"--([a-z][a-z0-9-]*[a-z0-9])\b", helps)) - {
        "help",
        "version",
        "config",
    }
    job = work.path("job.json")
    words = ["train"] if program == "sprun" else []

    job.write_text(json.dumps(dict.fromkeys(keys | {"inputs", "model"})))
    assert "error: give " in refused(program, *words, config=job)
    job.write_text('{"Chat_Templat": 1}')
    assert "Did you mean 'chat_template'?" in refused(program, *words, config=job)
