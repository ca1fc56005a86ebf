"""A reward model's steps with each prompt shared, beside repeating it for each answer.

Both sides are sprun, on one plan. They take turns a step at a time.
"""

import argparse
import tempfile
from pathlib import Path

import transformers

from bench.turns import (
    ENDLESS,
    SMOLLM2_135M,
    Trainer,
    describe,
    describe_cpu,
    describe_ratio,
    take_turns,
)
from harness.models import make_llama
from harness.preferences import answers_of, make_group, make_groups
from harness.programs import BIN, Workspace, flags

PROMPT, ANSWER = 600, 200
# Both layouts fill it exactly.
ROW = 8000


def repeat_prompt(group: dict) -> dict:
    return make_group([], *(group["prompt_ids"] + a for a in answers_of(group)))


def measure(args: argparse.Namespace, work: Workspace) -> dict[str, list[float]]:
    """Each side's pairs per second, step by step."""
    model = make_llama(
        work.path("model"), num_hidden_layers=args.layers, **SMOLLM2_135M
    )
    plan = work.compile(model, seq_len=ROW, dtype="bf16", task="reward")
    groups = make_groups([(PROMPT, ANSWER, ANSWER)] * (ROW // (PROMPT + 2 * ANSWER)))
    repeated = [repeat_prompt(g) for g in groups[: ROW // (2 * (PROMPT + ANSWER))]]
    rows = {"shared": groups, "repeated": repeated}
    sides = {}
    for name, records in rows.items():
        job = flags(data=work.data(records), out=work.path("out"), steps=ENDLESS)
        sides[name] = Trainer([BIN / "sprun", "train", plan, *job])
    take_turns(list(sides.values()), args.steps)
    return {name: side.rates(len(rows[name])) for name, side in sides.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--layers", type=int, default=4, help="of SmolLM2's widths")
    parser.add_argument("--steps", type=int, default=10, help="that are timed")
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    print(f"{describe_cpu()}; prompts of {PROMPT} tokens, answers of {ANSWER}")
    with tempfile.TemporaryDirectory() as folder:
        rates = measure(args, Workspace(Path(folder)))
    print(f"{'':12}pairs/s: median (range)")
    for name, own in rates.items():
        print(f"{name:12}{describe(own, 2)}")
    print(f"{'ratio':12}{describe_ratio(*rates.values())}")


if __name__ == "__main__":
    main()
