"""The peer of shared_prefixes.py: GRPO's update on transformers' Llama, in PyTorch.

It gets what a careful user would give it: bf16 autocast over f32 weights, fused AdamW,
causal attention with no mask or padding, and logits for the labelled tokens alone.
With --compile, each layer is compiled, and so is the head with the loss.
"""

import argparse
import itertools
import json
from pathlib import Path

import torch
import transformers
from torch.nn.functional import cross_entropy, linear


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", type=Path, help="records that are all of one shape")
    parser.add_argument("--lr", type=float)
    parser.add_argument("--micro-batch", type=int, default=1)
    parser.add_argument("--dtype", choices=["bf16", "f32"], default="bf16")
    parser.add_argument("--compile", action="store_true")
    return parser.parse_args()


def summed_loss(
    hidden: torch.Tensor,
    head: torch.Tensor,
    labels: torch.Tensor,
    advantages: torch.Tensor,
) -> torch.Tensor:
    logits = linear(hidden, head).float().flatten(0, 1)
    logprobs = -cross_entropy(logits, labels.flatten(), reduction="none")
    ratio = (logprobs - logprobs.detach()).exp().view_as(labels)
    return -torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).sum()


def main() -> None:
    args = parse_arguments()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        args.model, dtype=torch.float32, attn_implementation="sdpa"
    ).train()
    optimizer = torch.optim.AdamW(
        model.parameters(), args.lr, weight_decay=0, fused=True
    )
    compute_loss = summed_loss
    if args.compile:
        for module in (*model.model.layers, model.model.norm):
            module.compile(dynamic=False)
        compute_loss = torch.compile(summed_loss, dynamic=False)

    records = [json.loads(line) for line in args.data.read_text().splitlines()]
    prompt = records[0]["labels"].count(-100)
    tokens = torch.tensor([record["input_ids"] for record in records])
    advantages = torch.tensor([[record["advantages"]] for record in records])
    count = tokens[:, prompt:].numel()
    parts = [x.split(args.micro_batch) for x in (tokens, advantages)]
    for step in itertools.count(1):
        total = 0.0
        for ids, own in zip(*parts, strict=True):
            with torch.autocast("cpu", torch.bfloat16, args.dtype == "bf16"):
                hidden = model.model(ids, use_cache=False).last_hidden_state
                answers, head = hidden[:, prompt - 1 : -1], model.lm_head.weight
                loss = compute_loss(answers, head, ids[:, prompt:], own) / count
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}  loss {total:.4f}", flush=True)


if __name__ == "__main__":
    main()
