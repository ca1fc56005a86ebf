"""What RoBERTa and ModernBERT have that BERT has not."""

import pytest

from harness import families
from harness.families import check, load, make_data, make_model


def test_positions_skip_pad_tokens(work):
    folder, records = make_model(work.path("model"), "roberta", "mlm"), make_data("mlm")
    for record in records:
        ids = record["input_ids"]
        ids[::3] = [1] * len(ids[::3])
    check(work, folder, "mlm", records, zero=3)


def test_a_document_is_cut_to_the_positions_past_the_pad_token(work):
    folder = make_model(work.path("model"), "xlm-roberta", "classify")
    record = {"input_ids": list(range(4, 64)), "label": 1}
    training = work.train(work.compile(folder, seq_len=64, task="classify"), [record])
    kept = record | {"input_ids": record["input_ids"][:44]}
    families.assert_step_matches(training, load(folder, "classify"), "classify", [kept])


@pytest.mark.parametrize(
    ("family", "task", "overrides", "options"),
    [
        (
            "roberta",
            "mlm",
            {"tie_word_embeddings": False, "hidden_act": "relu", "pad_token_id": 0},
            {"mesh": "tp=4"},
        ),
    ],
    ids=str,
)
def test_other_configs(work, family, task, overrides, options):
    check(
        work, make_model(work.path("model"), family, task, **overrides), task, **options
    )
