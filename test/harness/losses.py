"""Records for rl, distill and weighted lm, and their losses in PyTorch.

Every record runs alone. A loss function gives a tensor for each metric, with a value
for each of the record's labels.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any

import pytest
import torch
from torch import Tensor, nn

from harness import reference
from harness.masks import dense_mask
from harness.programs import Training

Record = dict[str, Any]
Terms = dict[str, Tensor]
Loss = Callable[[nn.Module, Record], Terms]


def labelled_tokens(record: Record) -> list[int]:
    labels = record.get("labels", record["input_ids"])
    return [index for index, label in enumerate(labels) if index and label != -100]


def log_softmax(model: nn.Module, record: Record, temperature: float = 1) -> Tensor:
    """A row over the vocabulary for each labelled token."""
    has_mask = record.keys() & {"causal", "startend_row_indices"}
    mask = dense_mask(record)[None, None] if has_mask else None
    ids = torch.tensor([record["input_ids"]])
    logits = model(ids, attention_mask=mask, use_cache=False).logits[0].float()
    rows = [index - 1 for index in labelled_tokens(record)]
    return (logits[rows] / temperature).log_softmax(-1)


def pick_labels(rows: Tensor, record: Record) -> Tensor:
    labels = reference.next_labels(record)
    return rows.gather(1, labels[labels != -100, None])[:, 0]


def aligned_logprobs(
    model: nn.Module, record: Record, temperature: float = 1
) -> list[float]:
    """One for each token, and 0 where there is no label."""
    values = torch.zeros(len(record["input_ids"]))
    with torch.no_grad():
        rows = log_softmax(model, record, temperature)
    values[labelled_tokens(record)] = pick_labels(rows, record)
    return values.tolist()


def values_of(record: Record, key: str, default: float | None = None) -> Tensor:
    """A record's number, or its list's entries, for each labelled token."""
    given = record.get(key, default)
    is_list = isinstance(given, list)
    values = [given[index] if is_list else given for index in labelled_tokens(record)]
    return torch.tensor(values, dtype=torch.float32)


def weighted_loss(model: nn.Module, record: Record) -> Terms:
    rows = log_softmax(model, record)
    logprobs = pick_labels(rows, record)
    return {
        "loss": -values_of(record, "weights", 1) * logprobs,
        "token_accuracy": (logprobs == rows.max(-1).values).float(),
    }


def rl_loss(
    model: nn.Module,
    record: Record,
    clip_low: float = 0.2,
    clip_high: float = 0.2,
    kl: float = 0,
    temperature: float = 1,
) -> Terms:
    rows = log_softmax(model, record, temperature)
    logprobs = pick_labels(rows, record)

    def given_or_own(key: str) -> Tensor:
        return values_of(record, key) if key in record else logprobs.detach()

    advantages = values_of(record, "advantages")
    ratio = (logprobs - given_or_own("logprobs")).exp()
    free = ratio * advantages
    clipped = ratio.clamp(1 - clip_low, 1 + clip_high) * advantages
    gap = given_or_own("reference_logprobs") - logprobs
    estimate = gap.exp() - gap - 1
    return {
        "loss": kl * estimate - torch.minimum(free, clipped),
        "clip_fraction": (clipped < free).float(),
        "kl": estimate,
        "entropy": -(rows.exp() * rows).sum(-1),
    }


def distill_loss(model: nn.Module, record: Record) -> Terms:
    rows = log_softmax(model, record)
    terms = [rows.new_zeros(0)]
    for row, index in zip(rows, labelled_tokens(record), strict=True):
        teacher = torch.tensor(record["teacher_logprobs"][index]).log_softmax(0)
        student = row[record["teacher_ids"][index]]
        terms.append((teacher.exp() * (teacher - student)).sum(0, keepdim=True))
    return {"loss": torch.cat(terms)}


LOSSES: dict[str, Callable[..., Terms]] = {
    "lm": weighted_loss,
    "rl": rl_loss,
    "distill": distill_loss,
}


def add_values(
    task: str,
    model: nn.Module,
    records: Sequence[Record],
    vocabulary: int = 67,
    temperature: float = 1,
    seed: int = 0,
) -> list[Record]:
    """Copies of lm records, with the task's keys in each of their forms.

    A log-ratio is near 0 or ±0.6, so rounding takes none across a usual clip.
    """
    generator = random.Random(seed)

    def numbers(count: int, low: float, high: float) -> list[float]:
        return [generator.uniform(low, high) for _ in range(count)]

    def one_or_each(number: int, count: int, low: float, high: float) -> Any:
        return numbers(1, low, high)[0] if number % 2 else numbers(count, low, high)

    result = []
    for number, plain in enumerate(records):
        record, count = dict(plain), len(plain["input_ids"])
        result.append(record)
        if task == "lm" and number % 4 != 3:
            record["weights"] = one_or_each(number, count, -0.5, 3)
        if task == "rl":
            own = aligned_logprobs(model, record, temperature)
            record["advantages"] = one_or_each(number, count, -1, 2)
            record["reference_logprobs"] = [x + generator.gauss(0, 0.7) for x in own]
            if number % 3 != 2:
                record["logprobs"] = [
                    x
                    + generator.choice([-0.6, 0, 0.6])
                    + generator.uniform(-0.05, 0.05)
                    for x in own
                ]
        if task == "distill":
            sizes = [generator.randint(1, 3 + number) for _ in range(count)]
            record["teacher_ids"] = [
                generator.sample(range(vocabulary), size) for size in sizes
            ]
            record["teacher_logprobs"] = [numbers(size, -6, 0) for size in sizes]
    return result


def backward(
    model: nn.Module, records: Sequence[Record], loss: Loss
) -> dict[str, float]:
    """Leaves the gradients of the mean loss in the model, and returns the metrics."""
    model.zero_grad()
    count = reference.count_labels(records)
    metrics: dict[str, float] = {}
    for record in records:
        means = {name: x.sum() / count for name, x in loss(model, record).items()}
        if means["loss"].requires_grad:
            means["loss"].backward()
        for name, mean in means.items():
            metrics[name] = metrics.get(name, 0) + mean.item()
    return metrics


def gradients_of(model: nn.Module) -> dict[str, Tensor]:
    return {
        name: torch.zeros_like(weight) if weight.grad is None else weight.grad
        for name, weight in model.named_parameters()
        if weight.requires_grad
    }


def assert_step_matches(
    training: Training,
    model: nn.Module,
    records: Sequence[Record],
    loss: Loss,
    dtype: str = "f32",
) -> None:
    """The first step's metrics and every gradient."""
    first, tolerance = training.metrics[0], reference.TOLERANCE[dtype]
    assert first["labels"] == reference.count_labels(records)
    for name, value in backward(model, records, loss).items():
        assert first[name] == pytest.approx(value, rel=tolerance, abs=1e-7), name
    reference.assert_tensors_close(training.gradients, gradients_of(model), tolerance)
