"""spcc's predicted step time and its planned memory, beside a real run on the CPU.

The device is measured once, on a shape that is none of these. Rows are one document.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from bench.compile_time import measure
from harness.models import make_records
from harness.programs import BIN, Workspace, flags, read_lines, run
from harness.savings import report_on, write_config

# Width, MLP, heads, layers, vocabulary, and the options.
MEASURED = (640, 1792, 10, 3, 8192, {"seq_len": 1536})
SHAPES = [
    (576, 1536, 9, 4, 49152, {"seq_len": 1024}),
    (512, 1408, 8, 6, 4096, {"seq_len": 512, "micro_batch": 4}),
    (1024, 2816, 16, 2, 16384, {"seq_len": 1024}),
    (384, 1024, 6, 3, 4096, {"seq_len": 6144}),
    (768, 2048, 12, 4, 8192, {"seq_len": 2048, "recompute": "layer"}),
    (512, 2048, 8, 3, 8192, {"seq_len": 4096, "recompute": "cheap", "mlp_tile": 1024}),
]


def describe(shape: tuple) -> tuple[dict, dict]:
    names = (
        "hidden_size intermediate_size num_attention_heads num_hidden_layers vocab_size"
    )
    return {
        "model_type": "llama",
        "max_position_embeddings": 8192,
        **dict(zip(names.split(), shape, strict=False)),
    }, shape[-1]


def compare(work: Workspace, shape: tuple, device: Path, steps: int) -> str:
    config, options = describe(shape)
    plan, out = work.path("job.plan"), work.path("out")
    report = report_on(work, config, plan=plan, device=device, **options)
    rows = [options["seq_len"]] * options.get("micro_batch", 1)
    data = work.data(make_records(rows, config["vocab_size"]))
    words = flags(data=data, out=out, init="random", steps=steps + 1)
    _, resident = measure([BIN / "sprun", "train", plan, *words])
    seconds = statistics.median(
        x["seconds"] for x in read_lines(out / "metrics.jsonl")[1:]
    )
    predicted, planned = (
        report["prediction"]["step_seconds"],
        report["memory"]["device_bytes"],
    )
    return (
        f"{predicted:8.2f}{seconds:8.2f}{predicted / seconds:7.2f}"
        f"{planned / 2**20:9.0f}{resident / 2**20:9.0f}  {shape}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3, help="that are timed (3)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Workspace(Path(folder))
        config, options = describe(MEASURED)
        plan = work.compile(write_config(work, config), dtype="bf16", **options)
        device = work.path("cpu.json")
        device.write_text(run("sprun", "measure", plan).stdout)
        print(device.read_text())
        print("seconds: predicted, measured, ratio; MiB: planned, peak resident")
        for shape in SHAPES:
            print(compare(work, shape, device, args.steps), flush=True)


if __name__ == "__main__":
    main()
