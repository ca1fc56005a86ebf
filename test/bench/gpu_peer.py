"""pytorch_peer.py on a GPU, where a job may not fit in memory as it stands.

Each argument is a command line of that program's, and prints a line of JSON. A step
that runs out of memory is tried again with gradient accumulation, and then with
activation checkpointing in two more layers each time.
"""

import argparse
import gc
import json
import shlex
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass

import torch
import torch._functorch.config
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench import pytorch_peer
from bench.results import failed

FASTEST_FIRST = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION]
# The tokens whose logits exist at once. Eager PyTorch has several copies, in f32.
COMPILED_LOSS_TOKENS, EAGER_LOSS_TOKENS = 16384, 4096


@dataclass(frozen=True)
class Savings:
    micro_batches: int = 1
    checkpointed_layers: int = 0


def list_savings(rows: int, layers: int) -> Iterator[Savings]:
    """From the fastest to the smallest."""
    yield from (Savings(parts) for parts in range(1, rows + 1) if rows % parts == 0)
    yield from (Savings(rows, count) for count in [*range(2, layers, 2), layers])


class Peer:
    def __init__(self, args: argparse.Namespace) -> None:
        self.device = args.device
        self.model, self.optimizer = pytorch_peer.set_up(args)
        self.inputs, labels = pytorch_peer.read_batch(args)
        self.targets = pytorch_peer.shift_labels(labels)
        self.head_loss, self.loss_tokens = pytorch_peer.head_loss, EAGER_LOSS_TOKENS
        if args.compile:
            torch._functorch.config.activation_memory_budget = args.activation_budget
            self.head_loss = pytorch_peer.compile_model(self.model, args.compile)
            self.loss_tokens = COMPILED_LOSS_TOKENS
        self.untried = list_savings(args.rows, len(self.model.model.layers))
        self.use(next(self.untried))

    def use(self, savings: Savings) -> None:
        self.savings = savings
        if savings.checkpointed_layers:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})
        for index, layer in enumerate(self.model.model.layers):
            layer.gradient_checkpointing = index < savings.checkpointed_layers

    def accumulate(self, tokens: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Adds a micro-batch's gradients, and gives its part of the loss."""
        with torch.autocast(self.device, torch.bfloat16):
            outputs = self.model.model(**{**self.inputs, "input_ids": tokens})
        hidden = outputs.last_hidden_state.flatten(0, 1)
        pieces = [x.detach().requires_grad_() for x in hidden.split(self.loss_tokens)]
        losses = []
        for piece, own in zip(pieces, targets.split(self.loss_tokens), strict=True):
            with torch.autocast(self.device, torch.bfloat16):
                loss = self.head_loss(piece, self.model.lm_head.weight, own)
            loss = loss * (own >= 0).sum() / (self.targets >= 0).sum()
            loss.backward()
            losses.append(loss.detach())
        hidden.backward(torch.cat([piece.grad for piece in pieces]))
        return torch.stack(losses).sum()

    def compute_gradients(self) -> torch.Tensor:
        parts = self.savings.micro_batches
        tokens, targets = self.inputs["input_ids"], self.targets
        losses = map(self.accumulate, tokens.chunk(parts), targets.chunk(parts))
        return torch.stack(list(losses)).sum()

    def take_step(self) -> tuple[float, float]:
        """The loss, and the seconds of the attempt that succeeded."""
        while True:
            start = time.perf_counter()
            try:
                loss = self.compute_gradients()
                break
            except torch.OutOfMemoryError:
                if not (savings := next(self.untried, None)):
                    raise
            self.optimizer.zero_grad()
            gc.collect()
            self.use(savings)
        pytorch_peer.update(self.model, self.optimizer)
        return loss.item(), time.perf_counter() - start


def parse_task(task: str) -> argparse.Namespace:
    parser = pytorch_peer.make_parser()
    parser.add_argument("--activation-budget", type=float, default=1.0)
    return parser.parse_args(shlex.split(task))


def train(args: argparse.Namespace) -> dict:
    peer, on_gpu, steps = Peer(args), args.device == "cuda", []
    with sdpa_kernel(FASTEST_FIRST, set_priority=True) if on_gpu else nullcontext():
        for _ in range(args.steps):
            if on_gpu:
                torch.cuda.reset_peak_memory_stats()
            steps.append(peer.take_step())
    return {
        "status": "passed",
        "losses": [loss for loss, _ in steps],
        "step_seconds": [seconds for _, seconds in steps],
        "peak_bytes": torch.cuda.max_memory_allocated() if on_gpu else None,
        "device": args.device,
        "backend": args.compile,
        **asdict(peer.savings),
    }


def main() -> int:
    for task in sys.argv[1:]:
        try:
            result = train(parse_task(task))
        except Exception:
            # What failed may hold memory, or have spoilt the GPU for this process.
            print(json.dumps(failed(traceback.format_exc()[-3000:])), flush=True)
            return 1
        print(json.dumps(result), flush=True)
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
    return 0


if __name__ == "__main__":
    sys.exit(main())
