"""Runs spcc and sprun as a user would."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("SPCC_TEST_BIN", ROOT / "build" / "bin"))
# What sprun says as it falls back, by the emulator's setting that makes it do so.
FALLBACKS = {
    "SP_EMULATE_FAULTY_WGMMA": "failed their self-test",
    "SP_EMULATE_NO_GRAPHS": "cannot make a CUDA graph",
}


def flags(**options):
    """seq_len=8 becomes --seq-len 8, and dry_run=True becomes --dry-run."""
    words = []
    for name, value in options.items():
        words.append("--" + name.replace("_", "-"))
        if value is not True:
            words.append(str(value))
    return words


def run(program, *words, status=0, env=None, stdin=None, cwd=None, gpu=None, **options):
    """With `gpu`, a dict of sp-emulate's options, it runs on emulated GPUs."""
    emulator = [] if gpu is None else [BIN / "sp-emulate", *flags(**gpu)]
    # With the arena full of NaN, every test also finds reads before writes.
    environment = {**os.environ, "SPRUN_POISON_ARENA": "1", **(env or {})}
    result = subprocess.run(
        [*emulator, BIN / program, *map(str, words), *flags(**options)],
        env={name: value for name, value in environment.items() if value is not None},
        input=stdin or "",
        cwd=cwd,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=1200,
    )
    assert result.returncode == status, result.stdout + result.stderr
    # A fallback would hide a fault in what it stands in for.
    for setting, sign in FALLBACKS.items():
        assert (sign in result.stderr) == (setting in environment), result.stderr
    return result


def refused(program, *words, **options):
    """The one message of a command that must exit 2."""
    message = run(program, *words, status=2, **options).stderr
    assert message.count("error:") == 1, message
    return message


def own_mpirun(ranks):
    """The start of a command line that keeps the ranks on this host."""
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    launcher = re.search(r"MPIEXEC_EXECUTABLE:\w+=(.*)", cache)[1]
    options = "--allow-run-as-root --map-by :OVERSUBSCRIBE"
    # Shared memory alone. UCX would patch mmap, which ASan has patched already.
    options += " --mca pml ob1 --mca btl self,sm --mca osc sm"
    no_ssh = ["env", "PRTE_MCA_plm_ssh_agent=false"]
    return [*no_ssh, launcher, "-n", str(ranks), *options.split()]


def descendants_of(pid):
    """Parents come before their children."""
    listing = Path(f"/proc/{pid}/task/{pid}/children").read_text()
    children = [*map(int, listing.split())]
    return children + [below for child in children for below in descendants_of(child)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@dataclass
class Training:
    out: Path
    stdout: str

    @property
    def metrics(self):
        return read_lines(self.out / "metrics.jsonl")

    @property
    def gradients(self):
        return load_file(self.out / "gradients.safetensors")

    @property
    def weights(self):
        return load_file(self.out / "model.safetensors")


class Workspace:
    """A folder in which each call makes files of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.count = 0

    def path(self, name):
        self.count += 1
        return self.folder / f"{self.count}-{name}"

    def data(self, records):
        return write_lines(self.path("data.jsonl"), records)

    def compile(self, model, seq_len=32, dtype="f32", **options):
        plan = self.path("job.plan")
        run("spcc", model, "-o", plan, seq_len=seq_len, dtype=dtype, **options)
        return plan

    def train(self, plan, records, **options):
        out = self.path("out")
        result = run(
            "sprun",
            "train",
            plan,
            data=self.data(records),
            out=out,
            save_grads=out / "gradients.safetensors",
            **options,
        )
        return Training(out, result.stdout)

    def resume(self, training, plan, records, **options):
        options |= {"data": self.data(records), "out": training.out, "resume": True}
        return Training(training.out, run("sprun", "train", plan, **options).stdout)

    def evaluate(self, plan, records, **options):
        """The summary, and each record's scores."""
        scores = self.path("scores.jsonl")
        result = run(
            "sprun", "eval", plan, data=self.data(records), scores=scores, **options
        )
        return json.loads(result.stdout), read_lines(scores)
