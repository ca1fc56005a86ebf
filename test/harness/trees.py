"""Records that have common starts."""

import random
from collections.abc import Sequence
from typing import Any

Record = dict[str, Any]


def make_answers(prompt: list[int], answers: Sequence[list[int]]) -> list[Record]:
    return [
        {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}
        for answer in answers
    ]


def make_rollouts(prompt: int, answers: Sequence[int], seed: int = 0) -> list[Record]:
    """One prompt's answers, of these lengths. Each starts with another token."""
    draw = random.Random(seed).choices
    return make_answers(
        draw(range(67), k=prompt),
        [[first, *draw(range(67), k=n - 1)] for first, n in enumerate(answers)],
    )


def make_trees(seed: int, longest: int = 40) -> list[Record]:
    """Several trees in a random order, of which some are longer than a row of 64.

    They have forks at several depths, duplicates, records that start others, and
    shared tokens that none, one or several of their records label.
    """
    generator = random.Random(seed)

    def draw(least: int, most: int) -> list[int]:
        return generator.choices(range(67), k=generator.randint(least, most))

    def grow(count: int) -> list[list[int]]:
        paths = [draw(longest // 3, longest)]
        while len(paths) < count:
            path = generator.choice(paths)
            stem = path[: generator.randint(len(path) // 2, len(path))]
            paths.append((stem + draw(0, longest // 3))[:longest])
        return paths

    def label(ids: list[int]) -> Record:
        start = generator.randrange(len(ids))
        labels = [-100] * start + ids[start:]
        labels[generator.randrange(len(ids))] = generator.choice([-100, 5])
        return {"input_ids": ids, "labels": labels}

    prompt, chat = draw(longest // 3, longest // 2), draw(longest, longest)
    answers = [draw(1, longest // 2) for _ in range(7)]
    records = make_answers(prompt, [*answers, answers[0]])
    for end in range(8, longest, 8):
        records += make_answers(chat[: end - 3], [chat[end - 3 : end]])
    records += [label(ids) for ids in grow(7)]
    records += [{"input_ids": ids} for ids in grow(4)]
    records += [{"input_ids": prompt[:length]} for length in (1, 2)]
    generator.shuffle(records)
    return records


def count_distinct_prefixes(records: Sequence[Record]) -> int:
    """The tokens that are left if every common start is shared."""
    paths = [tuple(record["input_ids"]) for record in records]
    return len({path[: end + 1] for path in paths for end in range(len(path))})
