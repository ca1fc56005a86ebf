"""A short run of two epochs, to stop and to resume."""

import subprocess
import time

from harness.programs import BIN, flags, read_lines, run

LENGTHS = (20, 13, 31, 9, 27, 16, 30, 5, 22, 18)


class Run:
    def __init__(self, work, plan, records, **options):
        self.work, self.plan = work, plan
        self.data = work.data(records)
        self.options = {"data": self.data, "lr": 0.01, "threads": 1, **options}
        self.out = work.path("out")

    def anew(self):
        self.out = self.work.path("out")
        return self

    def train(self, plan=None, **options):
        options = {**self.options, "out": self.out, **options}
        return run("sprun", "train", plan or self.plan, **options)

    def refuse(self, plan=None, **options):
        return self.train(plan, status=2, **options).stderr

    def start(self, launcher=(), streams=None, **options):
        words = flags(**{**self.options, "out": self.out, **options})
        quiet = dict.fromkeys(["stdin", "stdout"], subprocess.DEVNULL)
        return subprocess.Popen(
            [*launcher, BIN / "sprun", "train", self.plan, *words],
            text=True,
            **{**quiet, **(streams or {})},
        )

    def count_steps(self):
        log = self.out / "metrics.jsonl"
        return log.read_text().count("\n") if log.exists() else 0

    def wait_for_step(self, job, step):
        deadline = time.monotonic() + 300
        while self.count_steps() < step:
            assert job.poll() is None and time.monotonic() < deadline
            time.sleep(0.001)

    @property
    def checkpoints(self):
        return sorted((self.out / "checkpoints").glob("step-????????"))

    @property
    def losses(self):
        return [line["loss"] for line in read_lines(self.out / "metrics.jsonl")]

    @property
    def result(self):
        """All that the run has made, but for its times."""
        logs = {
            log.name: [{**line, "seconds": 0} for line in read_lines(log)]
            for log in self.out.glob("*.jsonl")
        }
        (weights,) = self.out.glob("*.safetensors")
        return logs, weights.read_bytes()
