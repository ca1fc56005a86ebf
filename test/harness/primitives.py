"""Two written graphs that have maps, in PyTorch."""

from types import SimpleNamespace

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from harness import families
from harness.programs import ROOT

RECORDS = families.make_data("lm")
SHAPES = {
    **dict.fromkeys(["query", "key", "value", "gate"], (64, 44)),
    "embed": (67, 44),
    "log_gain": (44,),
    "query_gain": (64,),
    "head_gain": (4,),
    "place_shift": (16,),
    "mix": (44, 64),
    "up": (600, 44),
    "up_bias": (600,),
    "rate": (1,),
    "down": (44, 600),
    "router": (5, 44),
}


class EveryPrimitive(nn.Module):
    GRAPH = ROOT / "test/Inputs/primitives.mlir"

    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        for name, shape in SHAPES.items():
            deviation = 0.7 if len(shape) == 1 else shape[1] ** -0.5
            self.register_parameter(name, nn.Parameter(deviation * torch.randn(shape)))

    def attend(self, x):
        normed = x * x.square().mean(-1, keepdim=True).rsqrt() * self.log_gain.exp()
        q, k, v, gate = (
            (normed @ weight.T).unflatten(-1, (4, 16))
            for weight in (self.query, self.key, self.value, self.gate)
        )
        positions = torch.arange(len(x))[:, None, None]
        q = q + q.sum((1, 2), keepdim=True) / 16
        q = q * (self.query_gain.view(4, 16) + positions.log1p())
        low, high, rest = (k - k.sum(1, keepdim=True) / 2).split([4, 4, 8], -1)
        angles = positions * 10.0 ** -torch.arange(4)
        turned = torch.complex(low, high) * torch.exp(1j * angles)
        k = torch.cat([turned.real, turned.imag, rest], -1)
        v = v * self.head_gain[:, None] + self.place_shift
        heads = functional.scaled_dot_product_attention(
            *(one.transpose(0, 1) for one in (q, k, v)), is_causal=True, scale=0.03
        )
        return (heads.transpose(0, 1) * gate.tanh()).flatten(1) @ self.mix.T

    def forward(self, ids, **_):
        x = self.embed[ids[0]]
        y = x + self.attend(x) / 2
        up = y @ self.up.T + self.up_bias
        down = (up + (up * self.rate).sin()) @ self.down.T
        scores = y @ self.router.T
        z = y + down * scores.softmax(-1)[:, 1:2] + scores.amax(-1, keepdim=True)
        return SimpleNamespace(logits=(z.roll(-13, -1) @ self.embed.T)[None])


class ManualsExample(nn.Module):
    GRAPH = ROOT / "docs/examples/graph/activation.mlir"

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.down = nn.Embedding(256, 48), nn.Linear(96, 48, bias=False)
        self.gate, self.up = (nn.Linear(48, 96, bias=False) for _ in range(2))
        self.rate = nn.Parameter(torch.rand(96) + 0.5)

    def forward(self, ids, **_):
        x = self.embed(ids)
        gate = self.gate(x)
        y = self.down(gate * functional.softplus(self.rate * gate).tanh() * self.up(x))
        return SimpleNamespace(logits=y @ self.embed.weight.T)


def train(work, model, gpu=None, **options):
    weights = work.path("weights.safetensors")
    save_file(model.state_dict(), weights)
    plan = work.compile(model.GRAPH, seq_len=64, **options)
    return work.train(plan, RECORDS, weights=weights, global_batch=4, gpu=gpu)


def check(work, model, dtype="f32", **options):
    training = train(work, model, dtype=dtype, **options)
    families.assert_step_matches(training, model, "lm", RECORDS, dtype)
