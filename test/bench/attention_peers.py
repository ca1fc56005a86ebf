"""The attention benchmark's peers: SDPA's cuDNN and flash kernels, and FlexAttention.

It takes tasks as PEER:CASE, and prints a line of JSON for each, as attention-bench
does. Without a GPU it runs what it can on the CPU.
"""

import argparse
import json
import time
import traceback
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
import torch._dynamo.config
import torch._functorch.config
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.functional import scaled_dot_product_attention

from bench.flex import describe_form, make_block_mask
from bench.masks import MAX_PEER_HEAD_SIZE, Case, Mask, list_cases
from bench.results import failed, skipped

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

# Takes q, k and v, and gives the output, all as [rows, heads, length, size].
Attend = Callable[..., torch.Tensor]


class CannotRunError(Exception):
    pass


def use_sdpa(case: Case, backend: SDPBackend) -> Attend:
    is_causal = case.mask.is_causal
    is_grouped = case.shape.kv_heads != case.shape.heads

    def attend(*qkv: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(
                *qkv, is_causal=is_causal, enable_gqa=is_grouped
            )

    return attend


def use_cudnn(case: Case) -> Attend:
    if not case.is_plain:
        raise CannotRunError("SDPA takes this mask only as a dense matrix")
    if DEVICE == "cpu":
        raise CannotRunError("cuDNN needs a GPU")
    return use_sdpa(case, SDPBackend.CUDNN_ATTENTION)


def use_flash(case: Case) -> Attend:
    """Documents and windows go through the same kernel's entry for ragged rows."""
    if case.is_plain:
        return use_sdpa(case, SDPBackend.FLASH_ATTENTION)
    mask, rows = case.mask, case.shape.rows
    if mask.bounds is None:
        raise CannotRunError("the flash kernel takes only documents and windows")
    if DEVICE == "cpu":
        raise CannotRunError("varlen_attn needs a GPU")
    from torch.nn.attention.varlen import varlen_attn  # New in PyTorch 2.10.

    sizes = np.tile(np.diff(mask.bounds), rows)
    bounds = torch.tensor(np.append(0, sizes.cumsum()), dtype=torch.int32).to(DEVICE)
    longest = int(sizes.max())

    def attend(*qkv: torch.Tensor) -> torch.Tensor:
        tokens = [x.transpose(1, 2).flatten(0, 1) for x in qkv]
        out = varlen_attn(
            *tokens, bounds, bounds, longest, longest, window_size=mask.reach
        )
        return out.unflatten(0, (rows, -1)).transpose(1, 2)

    return attend


@cache
def compile_flex() -> Attend:
    # Each form of mask at each shape is a compilation of its own.
    torch._dynamo.config.recompile_limit = 64
    # The backward pass is repeated, so it must not overwrite what was saved.
    torch._functorch.config.donated_buffer = False
    backend = "inductor" if DEVICE == "cuda" else "eager"
    return torch.compile(flex_attention, backend=backend, dynamic=False, fullgraph=True)


def use_flex(case: Case) -> Attend:
    blocks = None if case.family == "unmasked" else make_block_mask(case.mask, DEVICE)
    is_grouped = case.shape.kv_heads != case.shape.heads
    compiled = compile_flex()
    return lambda *qkv: compiled(*qkv, block_mask=blocks, enable_gqa=is_grouped)


PEERS = {"cudnn": use_cudnn, "flash": use_flash, "flex": use_flex}


def time_calls(call: Callable[[], object], seconds: float) -> float:
    """The mean of as many calls in a row as fill `seconds`, after a warm-up."""

    def repeat(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    repeat(1)
    return repeat(1 + int(seconds / repeat(1)))


@torch.no_grad()
def sample_error(mask: Mask, out: torch.Tensor, *qkv: torch.Tensor) -> float:
    """Shows that the peer has the same mask, on some queries of the last head."""
    queries = np.linspace(0, mask.length - 1, 29).astype(int)
    out, q, k, v = (x[-1, -1].float().cpu() for x in (out, *qkv))
    scores = q[queries] @ k.T * q.shape[-1] ** -0.5
    scores[torch.from_numpy(~mask.visible(queries))] = -torch.inf
    expected = scores.softmax(dim=-1) @ v
    errors = (out[queries] - expected).norm(dim=-1) / expected.norm(dim=-1)
    return errors.max().item()


def measure(peer: str, case: Case, seconds: float) -> dict:
    attend, shape = PEERS[peer](case), case.shape
    has_backward = peer != "flex" or DEVICE == "cuda"

    def draw(heads: int) -> torch.Tensor:
        sizes = shape.rows, shape.length, heads, shape.head_size
        return torch.randn(sizes, dtype=torch.bfloat16, device=DEVICE).transpose(1, 2)

    qkv = [
        draw(heads).requires_grad_(has_backward)
        for heads in (shape.heads, shape.kv_heads, shape.kv_heads)
    ]
    out, dout = attend(*qkv), draw(shape.heads)
    result = {
        "sampled_error": sample_error(case.mask, out, *qkv),
        "forward_seconds": time_calls(lambda: attend(*qkv), seconds),
    }
    if not has_backward:
        return {**result, "reason": "FlexAttention has no backward pass on the CPU"}
    result["backward_seconds"] = time_calls(
        lambda: torch.autograd.grad(out, qkv, dout, retain_graph=True), seconds
    )
    return result


def choose_share(cases: list[Case], index: int, count: int) -> list[str]:
    """One process's part of FlexAttention's distinct compilations."""
    distinct = {
        (c.shape, describe_form(c.mask)): n
        for n, c in enumerate(cases)
        if c.shape.head_size <= MAX_PEER_HEAD_SIZE
    }
    return [f"flex:{number}" for number in distinct.values()][index::count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--seconds", type=float, default=0)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--share", type=int, nargs=2, metavar=("INDEX", "COUNT"))
    args = parser.parse_args()

    torch.manual_seed(0)
    # The checks are small, and idle threads would spin while calls are timed.
    torch.set_num_threads(1)
    cases = list_cases(args.small)
    for task in choose_share(cases, *args.share) if args.share else args.tasks:
        peer, number = task.split(":")
        try:
            result = measure(peer, cases[int(number)], args.seconds)
        except CannotRunError as reason:
            result = skipped(reason)
        except Exception:
            result = failed(traceback.format_exc()[-3000:])
        print(json.dumps({"device": DEVICE, **result}), flush=True)
        if DEVICE == "cuda":
            # This ends a process that a fault has spoilt for every later task.
            torch.cuda.synchronize()


if __name__ == "__main__":
    main()
