"""The benchmark's peer: transformers' Llama, trained in eager PyTorch.

It gets what a careful user would give it: bf16 autocast over f32 weights, fused
AdamW, the documents packed into one row for the GEMMs, and causal attention run
on each document alone, so that it pays for no masked score.
"""

import argparse
import json
from pathlib import Path

import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention


def attend_by_document(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    lengths: list[int],
    **unused: object,
) -> tuple[torch.Tensor, None]:
    documents = zip(
        *(x.split(lengths, dim=2) for x in (query, key, value)), strict=True
    )
    outputs = [
        scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        for q, k, v in documents
    ]
    return torch.cat([output.transpose(1, 2) for output in outputs], dim=1), None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--lr", type=float)
    parser.add_argument("--weight-decay", type=float)
    args = parser.parse_args()

    transformers.logging.disable_progress_bar()
    transformers.AttentionInterface.register("by_document", attend_by_document)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        args.model, dtype=torch.float32, attn_implementation="by_document"
    ).train()
    optimizer = torch.optim.AdamW(
        [
            {"params": [w for w in model.parameters() if w.ndim > 1]},
            {
                "params": [w for w in model.parameters() if w.ndim == 1],
                "weight_decay": 0,
            },
        ],
        lr=args.lr,
        weight_decay=args.weight_decay,
        fused=True,
    )

    documents = [json.loads(line)["input_ids"] for line in args.data.open()]
    lengths = [len(document) for document in documents]
    tokens = torch.tensor([[token for document in documents for token in document]])
    positions = torch.cat([torch.arange(length) for length in lengths])[None]
    labels = tokens.masked_fill(positions == 0, -100)

    for step in range(1, args.steps + 1):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            loss = model(
                tokens,
                position_ids=positions,
                labels=labels,
                use_cache=False,
                lengths=lengths,
            ).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}  loss {loss.item():.4f}", flush=True)


if __name__ == "__main__":
    main()
