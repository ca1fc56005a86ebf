"""Records of token ids, as sprun takes them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

IGNORED = -100

Ids = NDArray[np.int32]


def ids(values: list[int]) -> Ids:
    return np.array(values, np.int32)


@dataclass
class Sequence:
    """Without `labels` or `label`, every token is trained."""

    input_ids: Ids
    labels: Ids | None = None
    token_type_ids: Ids | None = None
    label: int | None = None
    # A mask of its own: whether it is causal, and [tokens, 1, 2 or 4] bounds.
    causal: bool | None = None
    startend_row_indices: Ids | None = None

    def __len__(self) -> int:
        return len(self.input_ids)

    def count_targets(self) -> int:
        """The first token is never predicted."""
        if self.labels is None:
            return len(self) - 1
        return int(np.count_nonzero(self.labels[1:] != IGNORED))

    def to_json(self) -> dict[str, object]:
        return {
            key: value if isinstance(value, int) else value.tolist()
            for key, value in vars(self).items()
            if value is not None
        }


@dataclass
class Preference:
    prompt_ids: Ids
    # The best first.
    answers: list[Ids]

    def __len__(self) -> int:
        return len(self.prompt_ids) + self.count_targets()

    def count_targets(self) -> int:
        return sum(map(len, self.answers))

    def to_json(self) -> dict[str, object]:
        prompt, answers = self.prompt_ids.tolist(), [a.tolist() for a in self.answers]
        if len(answers) > 2:
            return {"prompt_ids": prompt, "ranked_ids": answers}
        return {
            "prompt_ids": prompt,
            "chosen_ids": answers[0],
            "rejected_ids": answers[1],
        }


Record = Sequence | Preference
