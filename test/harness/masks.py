"""Records that bring their own masks."""

import random

import torch

from harness.models import make_records

FORMS = [(True, 1), (True, 2), (False, 2), (False, 4)]


def dense_mask(record):
    """[queries, keys], true where one sees the other, by FlashMask's own table."""
    length = len(record["input_ids"])
    i, j = torch.arange(length)[:, None], torch.arange(length)
    causal = record.get("causal", True)
    hidden = i < j if causal else torch.zeros(length, length, dtype=torch.bool)
    if "startend_row_indices" not in record:
        return ~hidden
    bounds = torch.tensor(record["startend_row_indices"]).reshape(length, -1).T
    if len(bounds) == 1:
        return ~(hidden | (i >= bounds[0]))
    if len(bounds) == 2 and not causal:
        return ~((i >= bounds[0]) | (i < bounds[1]))
    for start, end in bounds.reshape(-1, 2, length):
        hidden = hidden | (start <= i) & (i < end)
    return ~hidden


def with_mask(length, causal, rule, seed=0):
    (record,) = make_records([length], seed=seed)
    bounds = [list(rule(key)) for key in range(length)]
    return {**record, "causal": causal, "startend_row_indices": bounds}


def make_families(n):
    """A record of each family, in which the segments end at thirds."""
    ends = [n // 3, 2 * n // 3, n]
    window, last = n // 5, ends[1]

    def start(j):
        return max(x for x in [0, *ends] if x <= j)

    def end(j):
        return min(x for x in ends if x > j)

    def around(j):
        if j < 2:
            return [0, 0, 0, 0]
        return [min(n, j + window), n, 2, max(2, j - window)]

    rules = [
        (True, lambda j: [end(j)]),
        (True, lambda j: [min(end(j), j + window)]),
        (True, lambda j: [n if j < ends[0] else end(j)]),
        (True, lambda j: [min(end(j), last), last]),
        (False, lambda j: [end(j), start(j)]),
        (False, lambda j: [end(j), start(j) if j < start(j) + window else j]),
        (False, around),
    ]
    return [with_mask(n, *rule, seed) for seed, rule in enumerate(rules)]


def make_random(length, causal, width, seed):
    """The queries from a third to a half of the way see nothing."""
    draw = random.Random(seed).randint
    blind = (length // 3, length // 2)

    def rule(key):
        around = [draw(0, blind[0]), draw(blind[1], length)]
        if width == 1:
            return [draw(0, blind[0]) if key < blind[1] else draw(key, length)]
        if width == 4:
            return [*around, *sorted([draw(0, length), draw(0, length)])]
        if causal:
            return around
        if key % 2:
            return [around[0], draw(0, around[0])]
        return [draw(around[1], length), around[1]]

    return with_mask(length, causal, rule, seed)
