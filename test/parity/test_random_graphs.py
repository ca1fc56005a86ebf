"""Seeded random graphs of primitives, on random meshes, against PyTorch.

SPCC_TEST_SEEDS=100 runs more of them.
"""

import math
import os
import random
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from harness import families

RECORDS = families.make_data("lm")
EMBED, HEADS = 12, (4, 8)
# By the number of operands: the body, and the same in PyTorch.
BODIES = {
    1: ("%r = math.sin %a0 : f32", torch.sin),
    2: (
        "%t = math.tanh %a1 : f32\n%r = math.fma %a0, %t, %a1 : f32",
        lambda a, b: a * b.tanh() + b,
    ),
    3: (
        "%t = math.atan %a2 : f32\n%r = math.fma %a1, %t, %a0 : f32",
        lambda a, b, c: b * c.atan() + a,
    ),
}


@dataclass
class Value:
    name: str
    features: tuple
    is_parameter: bool = False

    @property
    def type(self):
        shape = (*["?", "?"] * (not self.is_parameter), *self.features)
        return f"tensor<{'x'.join(map(str, shape))}xf32>"


def broadcasts(features, whole):
    pairs = zip(features[::-1], whole[::-1], strict=False)
    return len(features) <= len(whole) and all(a in (1, b) for a, b in pairs)


class RandomModel(nn.Module):
    """Writes a graph, and for each of its ops a step of the same in PyTorch."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.random = random.Random(seed)
        self.lines, self.steps, self.values = [], [], []
        table = self.parameter((67, EMBED), ["vocab", "embed"])
        x = self.add("embedding {0}, %tokens", [table], [(EMBED,)], None, ", !ids")
        self.steps[-1] = lambda v: v.update({x.name: v[table.name][v["ids"]]})
        y = self.build_layer(self.build_layer(x))
        self.result, self.table = y.name, table.name
        self.lines.append(
            f"%loss, %slots = graph.linear_cross_entropy {y.name}, {table.name}, "
            f"%targets : ({y.type}, {table.type}, !targets) "
            "-> (tensor<f32>, tensor<?x?xf32>)"
        )

    def parameter(self, shape, axes, columns=None):
        name = f"p{len(self.lines)}"
        columns = columns or shape[-1]
        is_matrix = "embed" in axes and len(shape) > 1
        stored = [math.prod(shape) // columns, columns] if is_matrix else [*shape]
        scale = columns**-0.5 if is_matrix else 0.5
        self.register_parameter(name, nn.Parameter(scale * torch.randn(stored)))
        value = Value(f"%{name}", shape, is_parameter=True)
        names = ", ".join(f'"{axis}"' for axis in axes)
        self.lines.append(
            f'{value.name} = graph.parameter <"{name}" {stored}> [{names}]'
            f": {value.type}"
        )
        self.steps.append(
            lambda v: v.update({value.name: getattr(self, name).view(shape)})
        )
        return value

    def add(self, text, operands, shapes, function, more_types="", body=""):
        results = [Value(f"%v{len(self.lines)}_{i}", s) for i, s in enumerate(shapes)]
        self.lines.append(
            f"{', '.join(one.name for one in results)} = graph."
            f"{text.format(', '.join(one.name for one in operands))} : "
            f"({', '.join(one.type for one in operands)}{more_types}) -> "
            f"({', '.join(one.type for one in results)}) {body}"
        )

        def step(v):
            found = function(*(v[one.name] for one in operands))
            found = found if isinstance(found, tuple) else [found]
            v.update(zip((one.name for one in results), found, strict=True))

        self.steps.append(step)
        self.values += results
        return results[0]

    def linear(self, x, features, axes, in_axes=None):
        in_axes = in_axes or ["embed"] * len(x.features)
        size = math.prod(x.features)
        weight = self.parameter((*features, *x.features), [*axes, *in_axes], size)

        def product(x, weight):
            return (x.flatten(1) @ weight.view(-1, size).T).unflatten(1, features)

        return self.add("linear {0}", [x, weight], [features], product)

    def map(self, operands):
        whole = operands[0].features
        text, function = BODIES[len(operands)]
        arguments = ", ".join(f"%a{i}: f32" for i in range(len(operands)))

        def apply(*tensors):
            return function(
                *(
                    t if o.is_parameter or t.ndim > len(whole) else t[:, None]
                    for o, t in zip(operands, tensors, strict=True)
                )
            )

        body = f"{{ ^bb0({arguments}):\n{text}\ngraph.yield %r : f32 }}"
        return self.add("map {0}", operands, [whole], apply, body=body)

    def pick_operand(self, whole):
        if self.random.random() < 0.6:
            fitting = [v for v in self.values if broadcasts(v.features, whole)]
            return self.random.choice(fitting[-5:])
        shape = [self.random.choice([1, extent, extent]) for extent in whole]
        shape = shape[self.random.randrange(len(shape)) :]
        return self.parameter(tuple(shape), ["any"] * len(shape))

    def disturb(self, x):
        """Adds a few random ops, and returns a value of the shape of `x`."""
        for _ in range(self.random.randrange(4)):
            source = self.random.choice([x, *self.values[-2:]])
            self.random.choice([self.reduce, self.rotate, self.regroup])(source)
        others = [
            self.pick_operand(x.features) for _ in range(self.random.randrange(3))
        ]
        return self.map([x, *others])

    def reduce(self, x):
        if self.random.random() < 0.3:
            kept = (*x.features[:-1], 1)
            return self.add("max {0}", [x], [kept], lambda t: t.amax(-1, keepdim=True))
        kept = tuple(self.random.choice([1, extent]) for extent in x.features)
        total = self.add("sum {0}", [x], [kept], lambda t: t.sum_to_size(len(t), *kept))
        return self.map([total])

    def rotate(self, x):
        *heads, width = x.features
        if width == 1:
            return x
        cut = self.random.randrange(1, width)
        shapes = [(*heads, cut), (*heads, width - cut)]
        self.add("split {0}", [x], shapes, lambda t: t.split([cut, width - cut], -1))
        low, high = self.values[-2:]
        parts = [self.disturb(high) if self.random.random() < 0.3 else high, low]
        return self.add("concat {0}", parts, [x.features], lambda *t: torch.cat(t, -1))

    def regroup(self, x):
        size = math.prod(x.features)
        first = self.random.choice([n for n in range(1, 9) if size % n == 0])
        for shape in ((first, size // first), x.features):
            x = self.add(
                "regroup {0}", [x], [shape], lambda t, s=shape: t.reshape(-1, *s)
            )
            x = self.map([x]) if self.random.random() < 0.5 else x
        return x

    def build_layer(self, x):
        def attend(*heads):
            by_head = (one.transpose(0, 1) for one in heads)
            found = functional.scaled_dot_product_attention(
                *by_head, is_causal=True, scale=0.25
            )
            return found.transpose(0, 1)

        self.values = [x]
        normed = self.disturb(x)
        qkv = [self.linear(normed, HEADS, ["heads", "size"]) for _ in range(3)]
        qkv = [self.disturb(one) for one in qkv]
        text = "attention {0}, %mask {{scale = 0.25}}"
        mixed = self.disturb(self.add(text, qkv, [HEADS], attend, ", !mask"))
        x = self.map([x, self.linear(mixed, (EMBED,), ["embed"], ["heads", "size"])])
        units = self.disturb(self.linear(self.disturb(x), (20,), ["mlp"]))
        return self.map([x, self.linear(units, (EMBED,), ["embed"], ["mlp"])])

    def write(self):
        body = "\n".join(self.lines)
        return f"""!ids = tensor<?x?xi32>
            !mask = tensor<?x5x?xi32>
            !targets = tensor<?x?x!graph.targets>
            graph.program @forward {{
            %tokens = graph.input tokens : !ids
            %mask = graph.input mask : !mask
            %targets = graph.input targets : !targets
            {body}
            graph.output "loss" %loss : tensor<f32> }}"""

    def forward(self, ids, **_):
        values = {"ids": ids[0]}
        for step in self.steps:
            step(values)
        return SimpleNamespace(
            logits=(values[self.result] @ values[self.table].T)[None]
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("SPCC_TEST_SEEDS", "2"))))
def test_loss_and_every_gradient(work, seed):
    model, choose = RandomModel(seed), random.Random(seed).choice
    graph, weights = work.path("model.mlir"), work.path("weights.safetensors")
    graph.write_text(model.write())
    save_file(model.state_dict(), weights)
    options = {
        "mesh": choose(["dp=1", "tp=2", "sp=2", "sp=2,tp=2", "dp=2,tp=2", "tp=4"]),
        "micro_batch": choose([1, 2]),
        "zero": choose([0, 1, 2, 3]),
        "recompute": choose(["none", "cheap", "layer"]),
        "mlp_tile": choose([0, 12]),
        "overlap": choose([0, 2]),
    }
    plan = work.compile(graph, seq_len=64, **options)
    training = work.train(plan, RECORDS, weights=weights, global_batch=4)
    loss = families.compute_loss(model.double(), "lm", RECORDS)
    assert training.metrics[0]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    names, weights = zip(*model.named_parameters(), strict=True)
    right = torch.autograd.grad(loss, weights, materialize_grads=True)
    # In a random graph, the terms of some gradients all but cancel. PyTorch's own
    # f32 then misses them by 1e-3, so those are measured against a larger one.
    least = torch.stack([one.norm() for one in right if one.any()]).median() / 10
    found = training.gradients
    for name, gradient in zip(names, right, strict=True):
        assert (found[name] - gradient).norm() <= 1e-4 * max(gradient.norm(), least), (
            name
        )
