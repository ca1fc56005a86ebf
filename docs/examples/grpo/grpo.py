"""GRPO on a small model: transformers samples, and spcc's engine trains.

The rule to learn is to answer with numbers: an answer's reward is the share of its
tokens that are digits. Needs PyTorch, transformers and the package spcc.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

import spcc

INSTRUCTION = "A child asks questions, and a teacher gives a short answer to each.\n\n"
QUESTIONS = [
    "How tall is a giraffe?",
    "How far away is the Moon?",
    "When did people first fly?",
    "How long does a tortoise live?",
    "How deep is the sea?",
    "How fast does a horse run?",
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--out", type=Path, default=Path("grpo"), help="a new folder")
    parser.add_argument("--steps", type=int, default=12, help="optimizer steps")
    parser.add_argument("--prompts", type=int, default=2, help="in a step")
    parser.add_argument("--answers", type=int, default=16, help="to each prompt")
    parser.add_argument("--tokens", type=int, default=6, help="in an answer, at most")
    parser.add_argument("--lr", type=float, default=1e-4, help="the learning rate")
    return parser.parse_args()


def load_sampler(folder: str | Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def sample(
    sampler: Any, prompt: list[int], end: int, args: argparse.Namespace
) -> list[list[int]]:
    """Each answer, through its end token. They come from the whole distribution."""
    ids = torch.tensor([prompt])
    rows = sampler.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=True,
        top_k=0,
        top_p=1.0,
        temperature=1.0,
        num_return_sequences=args.answers,
        max_new_tokens=args.tokens,
        eos_token_id=end,
        pad_token_id=end,
    )
    answers = rows[:, len(prompt) :].tolist()
    return [row[: row.index(end) + 1] if end in row else row for row in answers]


def reward(tokenizer: Any, answer: list[int]) -> float:
    digits = sum(tokenizer.decode(token).strip().isdigit() for token in answer)
    return float(digits / len(answer))


def make_records(
    prompt: list[int], answers: list[list[int]], rewards: list[float]
) -> list[spcc.Record]:
    """Plain records. The engine finds the prompt that they share."""
    group = torch.tensor(rewards)
    advantages = (group - group.mean()) / (group.std() + 1e-4)
    return [
        {
            "input_ids": prompt + answer,
            "labels": [-100] * len(prompt) + answer,
            "advantages": advantage,
        }
        for answer, advantage in zip(answers, advantages, strict=True)
    ]


def main() -> None:
    args = parse_arguments()
    logging.disable_progress_bar()
    torch.manual_seed(0)
    # These also put the model in the local cache, where spcc looks for it.
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    sampler = load_sampler(args.model)
    args.out.mkdir(parents=True, exist_ok=True)
    plan, policy = args.out / "job.plan", args.out / "policy"
    options = ["--task", "rl", "--seq-len", "256", "-o", str(plan)]
    subprocess.run(["spcc", *options, "--", args.model], check=True)

    with spcc.Engine(plan, clip_high=0.28) as engine:
        for step in range(args.steps):
            records, rewards = [], []
            for index in range(step * args.prompts, (step + 1) * args.prompts):
                question = QUESTIONS[index % len(QUESTIONS)]
                prompt = tokenizer.encode(f"{INSTRUCTION}Question: {question}\nAnswer:")
                answers = sample(sampler, prompt, tokenizer.eos_token_id, args)
                group = [reward(tokenizer, answer) for answer in answers]
                records += make_records(prompt, answers, group)
                rewards += group
            engine.forward_backward(records)
            metrics = engine.optim_step(lr=args.lr)
            engine.export(policy)
            sampler = load_sampler(policy)

            shown = {key: metrics[key] for key in ("step", "tokens", "computed_tokens")}
            mean = round(sum(rewards) / len(rewards), 3)
            text = tokenizer.decode(answers[0])
            print(json.dumps({**shown, "reward": mean, "answer": text}), flush=True)


if __name__ == "__main__":
    main()
