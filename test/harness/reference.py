"""The right answers: transformers, running each sequence alone."""

import pytest
import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM

from harness.masks import dense_mask

# In FP8, a scale that is wrong by a factor of 2 puts a gradient 0.5 away or more.
TOLERANCE = {"f32": 1e-4, "bf16": 5e-2, "fp8": 0.25}


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def next_labels(record):
    return torch.tensor(record.get("labels", record["input_ids"])[1:], dtype=torch.long)


def count_labels(records):
    return sum(int((next_labels(record) != -100).sum()) for record in records)


def summed_loss(model, record):
    # SDPA gives zeros for a query that sees nothing.
    has_mask = record.keys() & {"causal", "startend_row_indices"}
    mask = dense_mask(record)[None, None] if has_mask else None
    ids = torch.tensor([record["input_ids"]])
    logits = model(ids, attention_mask=mask, use_cache=False).logits
    return cross_entropy(logits[0, :-1].float(), next_labels(record), reduction="sum")


def mean_loss(model, records):
    with torch.no_grad():
        total = sum(summed_loss(model, record).item() for record in records)
    return total / count_labels(records)


def backward(model, records):
    """Leaves the gradients of the mean loss in the model, and returns it."""
    model.zero_grad()
    total, count = 0.0, count_labels(records)
    for record in records:
        loss = summed_loss(model, record) / count
        loss.backward()
        total += loss.item()
    return total


def make_adamw(model, lr, weight_decay=0.0, **options):
    matrices = [weight for weight in model.parameters() if weight.ndim > 1]
    vectors = [weight for weight in model.parameters() if weight.ndim == 1]
    groups = [
        {"params": matrices, "weight_decay": weight_decay},
        {"params": vectors, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=lr, **options)


def measure_errors(actual, expected):
    """Each tensor's relative L2 error.

    One that is zero but for rounding, as the gradient of a bias on the keys is, is
    measured against the median tensor.
    """
    assert actual.keys() == expected.keys()
    typical = torch.stack([x.norm().double() for x in expected.values()]).median()
    errors = {}
    for name, tensor in expected.items():
        assert actual[name].shape == tensor.shape, name
        scale = tensor.norm() if tensor.norm() > 1e-5 * typical else typical
        error = (actual[name] - tensor).norm()
        errors[name] = float(error / scale) if error else 0.0
    return errors


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert actual[name].dtype == tensor.dtype, name
        assert torch.equal(actual[name], tensor), name


def assert_tensors_close(actual, expected, tolerance):
    errors = measure_errors(actual, expected)
    assert not {name: e for name, e in errors.items() if not e <= tolerance}


def assert_first_step_matches(training, folder, records, dtype="f32"):
    model = load(folder)
    loss = backward(model, records)
    gradients = {name: weight.grad for name, weight in model.named_parameters()}
    norm = torch.nn.utils.get_total_norm(gradients.values()).item()

    first, tolerance = training.metrics[0], TOLERANCE[dtype]
    assert first["tokens"] == sum(len(record["input_ids"]) for record in records)
    assert first["labels"] == count_labels(records)
    assert first["loss"] == pytest.approx(loss, rel=tolerance)
    assert first["grad_norm"] == pytest.approx(norm, rel=tolerance)
    assert_tensors_close(training.gradients, gradients, tolerance)
