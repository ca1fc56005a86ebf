"""Losses that a written graph builds, against the same in PyTorch."""

import json
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from harness import families, losses, preferences, reference
from harness.programs import ROOT, read_lines

SIMPO = ROOT / "docs/examples/graph/simpo.mlir"
# The example's model, up to its hidden state.
MODEL = SIMPO.read_text().partition("  %log_probs,")[0]
GROUPS = families.make_data("dpo")
GROUPS[0]["sft_weight"] = 3
GROUPS[2]["sft_weight"] = [0.5, 7, 7]


class Mlp(nn.Module):
    def __init__(self, has_bias=False):
        super().__init__()
        self.embed, self.mix = nn.Embedding(256, 48), nn.Linear(48, 48, bias=False)
        self.bias = nn.Parameter(torch.zeros(256)) if has_bias else 0

    def forward(self, ids, **_):
        hidden = functional.gelu(self.mix(self.embed(ids)))
        return SimpleNamespace(logits=hidden @ self.embed.weight.T + self.bias)


def train(work, graph, model, records, compiling, **options):
    torch.manual_seed(0)
    for weight in model.parameters():
        nn.init.normal_(weight, 0, 0.3)
    save_file(model.state_dict(), weights := work.path("weights.safetensors"))
    plan = work.compile(graph, seq_len=64, **compiling)
    return work.train(plan, records, weights=weights, global_batch=4, lr=0, **options)


def write_graph(work, ending):
    graph = work.path("loss.mlir")
    graph.write_text(MODEL + ending + "}\n")
    return graph


def answer_logprobs(model, group):
    prompt = group["prompt_ids"]
    for answer in preferences.answers_of(group):
        record = {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}
        yield losses.pick_labels(losses.log_softmax(model, record), record)


@pytest.mark.parametrize("mesh", ["dp=1", "dp=2,sp=2,tp=2"])
def test_simpo_with_an_sft_term(work, mesh):
    model, beta, margin = Mlp(), 2.0, 0.3
    settings = {"beta": beta, "loss_settings": json.dumps({"margin": margin})}
    compiling = {"task": "dpo", "mesh": mesh}
    training = train(work, SIMPO, model, GROUPS, compiling, **settings)

    means = [[x.mean() for x in answer_logprobs(model, group)] for group in GROUPS]
    simpo, metrics = preferences.rank(
        [beta * (x + margin * rank) for rank, x in enumerate(own)] for own in means
    )
    weights = [3, 1, 0.5, 1]
    sft = -sum(w * x[0] for w, x in zip(weights, means, strict=True)) / metrics["pairs"]
    loss = simpo + 0.25 * sft
    loss.backward()
    for name, value in {**metrics, "loss": loss.item(), "sft_loss": sft.item()}.items():
        assert training.metrics[0][name] == pytest.approx(value, rel=1e-4), name
    reference.assert_tensors_close(training.gradients, losses.gradients_of(model), 1e-4)


def test_simpo_learns_in_bf16(work):
    plan = work.compile(SIMPO, seq_len=64, task="dpo", dtype="bf16")
    training = work.train(plan, GROUPS, init="random", lr=3e-2, epochs=20, beta=2)
    first, *_, last = read_lines(training.out / "metrics.jsonl")
    assert last["margin"] > first["margin"] + 1
    assert last["sft_loss"] < first["sft_loss"] / 2


SCALED_SUM = """
  %nll, %sums = graph.linear_cross_entropy %hidden, %table, %targets
      : (!stream, tensor<256x48xf32>, !targets) -> (!scalar, !slots)
  %rankings = graph.input rankings : !rankings
  %ranked, %accuracy, %lead, %rewards = graph.ranking_loss %sums, %rankings
      : (!slots, !rankings) -> (!scalar, !scalar, !scalar, !slots)
  %a = graph.scale %ranked {factor = 3.0} : (!scalar) -> !scalar
  %b = graph.scale %nll {factor = -0.05} : (!scalar) -> !scalar
  %loss = graph.add %a, %b : (!scalar, !scalar) -> !scalar
  graph.output "loss" %loss : !scalar
  graph.output "accuracy" %accuracy : !scalar
  graph.output "margin" %lead : !scalar
"""


def test_the_fused_losses_may_be_scaled_and_added(work):
    model, groups = Mlp(), families.make_data("dpo")
    compiling = {"task": "dpo", "mesh": "sp=2", "loss_tile": 8}
    training = train(work, write_graph(work, SCALED_SUM), model, groups, compiling)
    sums = [[-x.sum() for x in answer_logprobs(model, group)] for group in groups]
    ranked, metrics = preferences.rank([0.1 * x for x in own] for own in sums)
    loss = 3 * ranked - 0.05 * sum(map(sum, sums)) / metrics["pairs"]
    loss.backward()
    assert training.metrics[0]["loss"] == pytest.approx(loss.item(), rel=1e-4)
    reference.assert_tensors_close(training.gradients, losses.gradients_of(model), 1e-4)


EVERY_RESULT = """
  %bias = graph.parameter <"bias" [256]> ["vocab"] : tensor<256xf32>
  %heat = graph.field "heat" %targets default 1.0 : (!targets) -> !values
  %ids = graph.field "rivals" %targets : (!targets) -> tensor<?x?x2xi32>
  %own, %entropy, %accuracy, %rivals = graph.linear_log_probs
      %hidden, %table, %targets, %bias, %heat, %ids {soft_cap = 2.0}
      : (!stream, tensor<256x48xf32>, !targets, tensor<256xf32>, !values,
         tensor<?x?x2xi32>) -> (!values, !values, !scalar, tensor<?x?x2xf32>)
  %rival = graph.sum %rivals : (tensor<?x?x2xf32>) -> !values
  %sums = graph.slot_sum %own, %targets : (!values, !targets) -> !slots
  %whole = graph.slot_value %sums, %targets : (!slots, !targets) -> !values
  %fixed = graph.stop_gradient %rival : (!values) -> !values
  %first, %rest = graph.split %hidden : (!stream) -> (!values, tensor<?x?x47xf32>)
  %terms = graph.map %whole, %entropy, %rival, %fixed, %first
      : (!values, !values, !values, !values, !values) -> !values {
  ^bb0(%s: f32, %h: f32, %r: f32, %f: f32, %z: f32):
    %0 = arith.mulf %s, %h : f32
    %1 = arith.mulf %r, %f : f32
    %2 = arith.addf %0, %1 : f32
    %3 = math.fma %z, %r, %2 : f32
    graph.yield %3 : f32
  }
  %loss = graph.target_mean %terms, %targets : (!values, !targets) -> !scalar
  graph.output "loss" %loss : !scalar
"""


def every_result_loss(model, record):
    tokens = losses.labelled_tokens(record)
    before = torch.tensor(record["input_ids"])[[index - 1 for index in tokens]]
    logits = 2 * torch.tanh(model(before).logits / 2)
    rows = (logits / losses.values_of(record, "heat", 1)[:, None]).log_softmax(-1)
    rivals = torch.tensor(record["rivals"])[tokens]
    rival = rows.gather(1, rivals).sum(-1)
    entropy = -(rows.exp() * rows).sum(-1)
    first = functional.gelu(model.mix(model.embed(before)))[:, 0]
    whole = losses.pick_labels(rows, record).sum()
    return {"loss": whole * entropy + rival * rival.detach() + first * rival}


@pytest.mark.parametrize(
    "options", [{}, {"mesh": "sp=2,tp=2", "overlap": 2, "loss_tile": 12}], ids=str
)
def test_every_result_of_the_output_layer_has_a_gradient(work, options):
    records = families.make_data("lm")
    for number, record in enumerate(records):
        # The second rival is the label itself.
        record["rivals"] = [[255 - token, token] for token in record["input_ids"]]
        record |= {"heat": 0.5 + number / 4} if number % 2 else {}
    model, graph = Mlp(has_bias=True), write_graph(work, EVERY_RESULT)
    training = train(work, graph, model, records, options)
    losses.assert_step_matches(training, model, records, every_result_loss)
