"""Tunes a real model in bf16 and with FP8's rounding, and compares held-out losses."""

import argparse
import json
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

from transformers import AutoTokenizer

from harness.hub import SMOLLM2_BASE, fetch
from harness.programs import Workspace, run

Records = list[dict[str, list[int]]]


def make_records(model: str, length: int) -> Records:
    """Python's language reference, in pieces. Its topics repeat many paragraphs."""
    paragraphs = dict.fromkeys(
        " ".join(part.split())
        for text in topics.values()
        for part in text.split("\n\n")
    )
    ids = AutoTokenizer.from_pretrained(model)("\n".join(paragraphs)).input_ids
    return [
        {"input_ids": ids[start : start + length]}
        for start in range(0, len(ids) - length, length)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMOLLM2_BASE)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--seq-len", type=int, default=1024)
    parser.add_argument("--lr", type=float, default=2e-4)
    args = parser.parse_args()

    fetch(args.model)
    records = make_records(args.model, args.seq_len // 4)
    held_out = records[::8]
    trained = [record for index, record in enumerate(records) if index % 8]
    with tempfile.TemporaryDirectory() as folder:
        work = Workspace(Path(folder))
        plans = {
            dtype: work.compile(args.model, seq_len=args.seq_len, dtype=dtype)
            for dtype in ("bf16", "fp8")
        }
        data = work.data(held_out)

        def evaluate(dtype: str, weights: object) -> float:
            result = run("sprun", "eval", plans[dtype], data=data, weights=weights)
            return float(json.loads(result.stdout)["loss"])

        print(f"held-out loss, on {len(held_out) * args.seq_len // 4} tokens")
        print(f"not tuned: {evaluate('bf16', args.model):.4f}", flush=True)
        tuned = {
            dtype: work.train(plan, trained, steps=args.steps, lr=args.lr, warmup=5).out
            for dtype, plan in plans.items()
        }
        base = evaluate("bf16", tuned["bf16"])
        print(f"tuned in bf16: {base:.4f}")
        for dtype in plans:
            loss = evaluate(dtype, tuned["fp8"])
            change = f"{loss / base - 1:+.2%}"
            print(f"tuned in fp8, evaluated in {dtype}: {loss:.4f} ({change})")


if __name__ == "__main__":
    main()
