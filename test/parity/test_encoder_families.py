"""What RoBERTa and ModernBERT have that BERT has not."""

import pytest

from harness import families, reference
from harness.families import check, edit_config, load, make_data, make_model

BIASES = dict.fromkeys(
    ["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True
)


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
        ("modernbert", "mlm", {}, {"zero": 3}),
        ("modernbert", "classify", {}, {"zero": 3, "recompute": "layer"}),
        (
            "modernbert",
            "classify",
            {
                "classifier_pooling": "cls",
                "hidden_activation": "relu",
                "local_attention": 3,
            }
            | BIASES,
            {"mesh": "dp=2,tp=2"},
        ),
        (
            "modernbert",
            "mlm",
            {
                "tie_word_embeddings": False,
                "decoder_bias": False,
                "hidden_activation": "silu",
            },
            {"mesh": "tp=4"},
        ),
        ("modernbert", "classify", {}, {"mesh": "tp=2", "dtype": "bf16"}),
    ],
    ids=str,
)
def test_other_configs(work, family, task, overrides, options):
    check(
        work, make_model(work.path("model"), family, task, **overrides), task, **options
    )


def test_modernberts_older_keys(work):
    folder = make_model(work.path("model"), "modernbert", "mlm")
    thetas = {"global_rope_theta": 300.0, "local_rope_theta": 20.0}
    edit_config(
        folder,
        drop=["rope_parameters", "layer_types"],
        global_attn_every_n_layers=3,
        **thetas,
    )
    check(work, folder, "mlm", mesh="dp=1")


def test_modernberts_dropout_is_alike_on_every_mesh(work):
    rates = {
        f"{x}_dropout": 0.2 for x in ("attention", "embedding", "mlp", "classifier")
    }
    folder = make_model(work.path("model"), "modernbert", "classify", **rates)
    records = make_data("classify")
    alone, shared = (
        work.train(
            work.compile(folder, seq_len=64, task="classify", mesh=mesh),
            records,
            global_batch=4,
        )
        for mesh in ("dp=1", "sp=2,tp=2")
    )
    reference.assert_tensors_close(shared.gradients, alone.gradients, 1e-4)
    without = families.compute_loss(load(folder, "classify"), "classify", records)
    assert alone.metrics[0]["loss"] != pytest.approx(without.item(), rel=1e-3)
