"""The manual's GRPO example, in short, on the real SmolLM2-135M."""

import json
import os
import sys
from statistics import mean

from harness.hub import SMOLLM2_BASE, fetch
from harness.programs import BIN, ROOT, run


def test_the_reward_rises(work):
    fetch(SMOLLM2_BASE)
    env = {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "tools/python"),
        "HF_HUB_OFFLINE": "1",
    }
    script = ROOT / "docs/examples/grpo/grpo.py"
    said = run(sys.executable, script, steps=6, env=env, cwd=work.folder).stdout
    steps = [json.loads(line) for line in said.splitlines() if line.startswith("{")]
    rewards = [step["reward"] for step in steps]
    assert mean(rewards[-2:]) > mean(rewards[:2]) + 0.15, rewards
    assert all(step["computed_tokens"] < step["tokens"] / 2 for step in steps)
