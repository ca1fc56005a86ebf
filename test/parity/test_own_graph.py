"""The manual's hand-written graph, against the same model in PyTorch."""

from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from harness import families, reference
from harness.programs import ROOT, refused, run

GRAPH = ROOT / "docs/examples/graph/parallel.mlir"
RECORDS = families.make_data("lm")


class Parallel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(256, 48)
        self.norm, self.last = nn.LayerNorm(48), nn.RMSNorm(48, 1e-5)
        sizes = {"query": 64, "key": 16, "value": 16, "up": 160}
        for name, size in sizes.items():
            self.add_module(name, nn.Linear(48, size, bias=False))
        self.mix, self.down = (nn.Linear(size, 48, bias=False) for size in (64, 160))

    def forward(self, ids, **_):
        x = 4 * self.embed(ids)
        normed = self.norm(x)
        angles = torch.arange(ids.shape[1])[:, None] * 10.0 ** -torch.arange(4)

        def rotate(heads):
            low, high = heads.chunk(2, -1)
            turned = torch.complex(low, high) * torch.exp(1j * angles)
            return torch.cat([turned.real, turned.imag], -1)

        q, k, v = (
            layer(normed).unflatten(-1, (-1, 8)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        heads = functional.scaled_dot_product_attention(
            rotate(q), rotate(k), v, is_causal=True, scale=0.35, enable_gqa=True
        )
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        x = x + self.down(functional.gelu(self.up(normed)))
        return SimpleNamespace(logits=self.last(x) @ self.embed.weight.T)


@pytest.mark.parametrize("mesh", ["dp=1", "dp=2,sp=2,tp=2", "tp=4"])
def test_loss_and_every_gradient(work, mesh):
    torch.manual_seed(0)
    model, weights = Parallel(), work.path("weights.safetensors")
    for weight in model.parameters():
        nn.init.normal_(weight, 1 if weight.ndim == 1 else 0, 0.15)
    save_file(model.state_dict(), weights)
    plan = work.compile(GRAPH, seq_len=64, mesh=mesh)
    training = work.train(plan, RECORDS, weights=weights, global_batch=4)
    families.assert_step_matches(training, model, "lm", RECORDS)


@pytest.mark.parametrize("options", [{}, {"lora_rank": 2}], ids=str)
def test_the_export_loads_in_pytorch_and_in_sprun(work, options):
    plan = work.compile(GRAPH, seq_len=64, mesh="tp=2", **options)
    merge = {"merge_lora": True} if options else {}
    training = work.train(plan, RECORDS, init="random", lr=1e-2, epochs=4, **merge)
    model = Parallel()
    model.load_state_dict(training.weights)
    summary, _ = work.evaluate(plan, RECORDS, weights=training.out)
    assert summary["loss"] == pytest.approx(
        reference.mean_loss(model, RECORDS), rel=1e-4
    )
    assert summary["loss"] < training.metrics[0]["loss"]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "graph.layer_norm",
            "graph.group_norm",
            "custom op 'graph.group_norm' is unknown",
        ),
        ("activation gelu", "activation mish", "gelu_tanh"),
        ("%active, %wd", "%active, %wx", "undeclared SSA value"),
        (
            "%x, %both : (!stream, !stream)",
            "%x, %up : (!stream, !units)",
            "must have 48 in dimension 2",
        ),
        ('"up.weight" [160, 48]', '"up.weight" [161, 48]', "as many elements"),
        ('"down.weight" [48, 160]', '"up.weight" [160, 48]', "defined twice"),
        ('["mlp", "embed"]', '["mlp"]', "must name each of its dimensions"),
        ("{scale = 0.35}", "{scale = 0.35, dropout = 0.1}", "both noise and dropout"),
        ("{scale = 0.35}", "{scale = 0.35, window = 4}", "has no attribute 'window'"),
        ("0.01, 0.001>", "0.01>", "a cosine and a sine"),
        ('"up.weight" [160, 48]', '"up.weight" [48, 160]', "transposed = true"),
        ('[48], mean = 1.0> ["embed"]', '[48], mean = 1.0> ["mlp"]', "needs it whole"),
        ('["vocab", "embed"]', '["embed", "mlp"]', "needs it whole"),
        ("%last {epsilon = 1.0e-5}", "%last {epsilon = -1.0}", "at least 0"),
        (
            "%table, %tokens :",
            "%table, %tokens {padding_index = 256} :",
            "outside its table",
        ),
        (
            '"slot_losses" %losses : tensor<?x?xf32>',
            '"y" %y : !stream',
            "must be a scalar",
        ),
        ("input mask :", "input mask {window = 0} :", "at least 1"),
    ],
)
def test_a_mistake_is_shown_at_its_line(work, right, wrong, message):
    text, graph = GRAPH.read_text(), work.path("wrong.mlir")
    graph.write_text(text.replace(right, wrong, 1))
    line = text[: text.index(right)].count("\n") + 1
    error = refused("spcc", graph, "-o", work.path("job.plan"), seq_len=8, mesh="tp=2")
    assert f"{graph}:{line}:" in error
    assert message in error


def test_one_name_may_be_the_end_of_another(work):
    graph = work.path("names.mlir")
    graph.write_text(GRAPH.read_text().replace("last.weight", "last.norm.weight"))
    plan = work.compile(graph, seq_len=64)
    training = work.train(plan, RECORDS, init="random", lr=1e-2)
    assert (
        work.evaluate(plan, RECORDS, weights=training.out)[0]["loss"]
        < training.metrics[0]["loss"]
    )


def test_an_adapter_never_replaces_its_weights(work):
    data, out = (
        work.data(RECORDS),
        work.train(work.compile(GRAPH), RECORDS, init="random").out,
    )
    options = {
        "data": data,
        "weights": out / "model.safetensors",
        "out": out,
        "overwrite": True,
    }
    assert "holds the model" in refused(
        "sprun", "train", work.compile(GRAPH, lora_rank=2), **options
    )


def test_the_task_must_be_the_graphs(work, llama):
    plan, graph = work.path("job.plan"), work.path("llama.mlir")
    assert "must use the input rankings" in refused(
        "spcc", GRAPH, "-o", plan, seq_len=8, task="dpo"
    )
    run("spcc", llama, "-o", graph, emit="graph")
    assert "graph of the task lm" in refused(
        "spcc", graph, "-o", plan, seq_len=8, task="mlm"
    )
    assert "built in" in refused("spcc", graph, "-o", plan, seq_len=8, num_labels=3)
