"""How long spcc takes, and how much memory. A time is the least of three runs."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.programs import BIN, Workspace, flags
from harness.savings import LLAMA_8B, LLAMA_70B, write_config

# A child's peak memory starts from its parent's, so the parent must be small.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
seconds = time.perf_counter() - start
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(command: list) -> tuple[float, int]:
    """Its seconds, and its peak resident bytes."""
    meter = [sys.executable, "-S", "-c", METER]
    seconds, kibibytes = subprocess.check_output([*meter, *command]).split()
    return float(seconds), int(kibibytes) * 1024


def list_jobs() -> dict[str, tuple[dict, dict]]:
    lean = {"zero": 3, "recompute": "layer", "target": "sm_90"}
    auto = {"mesh": "auto", "device": "h100", "seq_len": 131072}
    million = {"seq_len": 2**20, "mesh": "sp=8"}
    large = {"seq_len": 131072, "mesh": "dp=16,sp=8,tp=8"}
    jobs = {
        "8B, 1M tokens on 8": (LLAMA_8B, {**million, **lean}),
        "the same, --recompute auto": (
            LLAMA_8B,
            {**million, "zero": 3, "device": "h100"},
        ),
        "70B on 1,024": (LLAMA_70B, {**large, **lean}),
        "8B, --mesh auto on 8": (LLAMA_8B, {**auto, "devices": 8}),
        "70B, --mesh auto on 1,024": (LLAMA_70B, {**auto, "devices": 1024}),
    }
    for layers in (125, 250, 500, 1000):
        jobs[f"{layers} layers"] = (
            {**LLAMA_8B, "num_hidden_layers": layers},
            {**large, **lean},
        )
    return jobs


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Workspace(Path(folder))
        for name, (config, options) in list_jobs().items():
            words = flags(plan=work.path("job.plan"), **options)
            positions = {"max_position_embeddings": options["seq_len"]}
            command = [BIN / "spcc", write_config(work, config | positions), *words]
            seconds, resident = min(measure(command) for _ in range(3))
            print(f"{name:30}{seconds:7.2f} s{resident / 2**20:7.0f} MiB")


if __name__ == "__main__":
    main()
