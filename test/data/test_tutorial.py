"""docs/tutorial.md, and the job file that serves all three programs."""

import json
import os
import re
import subprocess
import sys

import pytest

from harness.hub import SMOLLM2, fetch
from harness.programs import BIN, ROOT, read_lines, refused, run
from harness.reference import TOLERANCE


def test_the_tutorials_commands(tmp_path):
    fetch(SMOLLM2)
    page = (ROOT / "docs/tutorial.md").read_text()
    job = (ROOT / "docs/examples/chat/job.json").read_text()
    assert f"```json\n{job}```" in page

    script = "\n".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    # `fetch` has the files that matter, and the whole repository is much larger.
    script = re.sub(r"(?m)^hf download .*$", "", script)
    path = f"{BIN}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    before, after = re.findall(r'^{"loss": ([\d.]+)', result.stdout, re.MULTILINE)
    assert float(after) < float(before) / 2
    # The export rounds the norms' weights to bf16, which training had not.
    during = read_lines(tmp_path / "chat/tuned/eval.jsonl")[-1]["loss"]
    assert during == pytest.approx(float(after), rel=TOLERANCE["bf16"])
    assert result.stdout.rstrip().endswith("Over and out.")


@pytest.mark.parametrize("program", ["spdata", "spcc", "sprun"])
def test_each_program_knows_the_keys_of_all(work, program):
    helps = "".join(run(name, "--help").stdout for name in ("spdata", "spcc", "sprun"))
    keys = set(re.findall(r"--([a-z][a-z-]*[a-z])\b", helps)) - {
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
