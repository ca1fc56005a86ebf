"""Device files with winners, and what they make of a plan."""

import json
import re
from collections import Counter

from harness.programs import run

FUSED = {"matmul_swiglu": 1, "matmul_swiglu_grad": 1}


def write_device(work, target, winners, **keys):
    device = work.path("device.json")
    device.write_text(json.dumps({"target": target, "winners": winners, **keys}))
    return device


def measure_winners(plan, **options):
    return json.loads(run("sprun", "measure", plan, **options).stdout)["winners"]


def count_launches(model, **options):
    text = run("spcc", model, emit="allocate", **options).stdout
    return Counter(re.findall(r'plan\.launch "(\w+)"', text))
