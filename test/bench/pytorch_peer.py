"""The benchmark's peer: a decoder of transformers, trained in PyTorch.

It gets what a careful user would give it: bf16 autocast over f32 weights, fused
AdamW, the documents packed into rows for the GEMMs, and attention that pays for no
masked score. With --compile, each layer is compiled, and so is the head with the loss.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch
import torch._inductor.config
import transformers
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.nn.functional import cross_entropy, linear, pad, scaled_dot_product_attention
from torch.nn.utils.parametrize import register_parametrization

from bench.flex import make_block_mask
from bench.masks import packed_causal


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


def attend_by_blocks(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    blocks: BlockMask,
    **unused: object,
) -> tuple[torch.Tensor, None]:
    # The rotation leaves these two in f32.
    query, key = query.to(value.dtype), key.to(value.dtype)
    output = flex_attention(query, key, value, block_mask=blocks, enable_gqa=True)
    return output.transpose(1, 2), None


ATTENTIONS = {"by_document": attend_by_document, "by_blocks": attend_by_blocks}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a config gives random weights")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, default=1, help="all packed alike")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--lr", type=float)
    parser.add_argument("--weight-decay", type=float)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", choices=["bf16", "f32"], default="bf16")
    parser.add_argument("--attention", choices=ATTENTIONS, default="by_document")
    parser.add_argument("--experts", help="transformers' experts_implementation")
    parser.add_argument("--compile", metavar="BACKEND")
    return parser


class ToBf16(torch.nn.Module):
    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight.bfloat16()


def cast_experts(model: torch.nn.Module) -> None:
    """Autocast leaves grouped_mm out, so its GEMMs would be in f32."""
    for layer in model.model.layers:
        for name in ("gate_up_proj", "down_proj"):
            register_parametrization(layer.mlp.experts, name, ToBf16(), unsafe=True)


def load_model(args: argparse.Namespace) -> torch.nn.Module:
    transformers.logging.disable_progress_bar()
    transformers.AttentionInterface.register(args.attention, ATTENTIONS[args.attention])
    options = {"attn_implementation": args.attention}
    if args.experts:
        options["experts_implementation"] = args.experts
    models = transformers.AutoModelForCausalLM
    if args.model.is_dir():
        # The device widens the weights, since a GPU does that far faster.
        model = models.from_pretrained(args.model, dtype="auto", **options)
        return model.to(args.device).float().train()
    config = transformers.AutoConfig.from_pretrained(args.model)
    with torch.device(args.device):
        return models.from_config(config, dtype=torch.float32, **options).train()


def read_batch(args: argparse.Namespace) -> tuple[dict, torch.Tensor]:
    """The model's arguments, and the labels."""
    documents = [json.loads(line)["input_ids"] for line in args.data.open()]
    lengths = [len(document) for document in documents[: len(documents) // args.rows]]
    tokens = torch.tensor([token for document in documents for token in document])
    tokens = tokens.view(args.rows, -1).to(args.device)
    positions = torch.cat([torch.arange(n) for n in lengths])[None].to(args.device)
    inputs = {"input_ids": tokens, "position_ids": positions, "use_cache": False}
    if args.attention == "by_document":
        inputs["lengths"] = lengths
    else:
        mask = packed_causal(tuple(accumulate(lengths, initial=0)))
        inputs["blocks"] = make_block_mask(mask, args.device)
    return inputs, tokens.masked_fill(positions == 0, -100)


def head_loss(
    hidden: torch.Tensor, weight: torch.Tensor, targets: torch.Tensor
) -> torch.Tensor:
    return cross_entropy(linear(hidden, weight).float(), targets)


def compile_model(model: torch.nn.Module, backend: str) -> Callable[..., torch.Tensor]:
    """Gives `head_loss`, compiled. The layers are alike, and share a compilation."""
    # The cache may have been filled while the GPU was busy, so tune afresh.
    torch._inductor.config.autotune_local_cache = False
    options = {"backend": backend, "dynamic": False}
    for module in (*model.model.layers, model.model.norm):
        module.compile(**options)
    return torch.compile(head_loss, **options)


def shift_labels(labels: torch.Tensor) -> torch.Tensor:
    return pad(labels[:, 1:], (0, 1), value=-100).flatten()


def compile_loss(
    model: torch.nn.Module, inputs: dict, labels: torch.Tensor, backend: str
) -> Callable[[], torch.Tensor]:
    compiled, targets = compile_model(model, backend), shift_labels(labels)

    def compute_loss() -> torch.Tensor:
        hidden = model.model(**inputs).last_hidden_state
        return compiled(hidden.flatten(0, 1), model.lm_head.weight, targets)

    return compute_loss


def eager_loss(
    model: torch.nn.Module, inputs: dict, labels: torch.Tensor
) -> torch.Tensor:
    return model(**inputs, labels=labels).loss


def set_up(args: argparse.Namespace) -> tuple[torch.nn.Module, torch.optim.Optimizer]:
    model = load_model(args)
    if args.experts == "grouped_mm" and args.dtype == "bf16":
        cast_experts(model)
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
    return model, optimizer


def update(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()
    optimizer.zero_grad()


def main() -> None:
    args = make_parser().parse_args()
    model, optimizer = set_up(args)
    if args.compile:
        compute_loss = compile_loss(model, *read_batch(args), args.compile)
    else:
        compute_loss = partial(eager_loss, model, *read_batch(args))

    for step in range(1, args.steps + 1):
        with torch.autocast(args.device, torch.bfloat16, args.dtype == "bf16"):
            loss = compute_loss()
        loss.backward()
        update(model, optimizer)
        print(f"step {step}  loss {loss.item():.4f}", flush=True)


if __name__ == "__main__":
    main()
