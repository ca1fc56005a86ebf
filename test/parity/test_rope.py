"""YaRN, and the options that extend a model's context."""

import json

import pytest

from harness import families
from harness.families import check, load, make_data, make_model
from harness.programs import refused, run

YARN = {"rope_type": "yarn", "factor": 4.0}
SHORT = {"max_position_embeddings": 16, "head_dim": 16}
RECORDS = make_data("lm")


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"original_max_position_embeddings": 40, "beta_fast": 4, "beta_slow": 0.5},
        {"attention_factor": 0.8, "truncate": False},
        {"mscale": 0.7, "mscale_all_dim": 1.3},
    ],
    ids=str,
)
def test_yarn(work, keys):
    rope = {**YARN, "rope_theta": 300.0, **keys}
    check(work, make_model(work.path("model"), "qwen3", rope_parameters=rope, **SHORT))


def test_a_larger_factor_keeps_the_models_rule_for_the_gain(work):
    own = {**YARN, "rope_theta": 300.0, "mscale": 1.0, "mscale_all_dim": 1.0}
    folder = make_model(work.path("model"), "qwen3", rope_parameters=own, **SHORT)
    plan = work.compile(
        folder, seq_len=64, rope_scaling=json.dumps(YARN | {"factor": 8})
    )
    model = load(work.train(plan, RECORDS).out)
    assert model.config.rope_parameters["factor"] == 8
    assert model.model.rotary_emb.attention_scaling == 1


@pytest.mark.parametrize(
    ("scaling", "theta", "expected"),
    [
        (YARN, None, {**YARN, "rope_theta": 70}),
        ({"type": "yarn", "factor": 4}, 900, {**YARN, "rope_theta": 900}),
        (None, 900, {"rope_type": "linear", "factor": 2.0, "rope_theta": 900}),
        ({"rope_type": "default"}, None, {"rope_type": "default", "rope_theta": 70}),
    ],
    ids=str,
)
def test_an_override_goes_into_the_export(work, scaling, theta, expected):
    own = {"rope_type": "linear", "factor": 2.0, "rope_theta": 70.0}
    folder = make_model(work.path("model"), "llama", rope_parameters=own, **SHORT)
    job = work.path("job.json")
    keys = {"model": str(folder), "rope_scaling": scaling, "rope_theta": theta}
    job.write_text(json.dumps(keys))
    plan = work.compile(folder, seq_len=64, config=job)
    training = work.train(plan, RECORDS, global_batch=4, lr=0, config=job)

    wanted = load(folder, rope_parameters=dict(expected))
    families.assert_step_matches(training, wanted, "lm", RECORDS)
    families.assert_step_matches(training, load(training.out), "lm", RECORDS)
    summary, _ = work.evaluate(plan, RECORDS, weights=training.out)
    assert summary["loss"] == pytest.approx(training.metrics[0]["loss"], rel=1e-5)
    message = refused(
        "sprun", "eval", work.compile(folder), weights=training.out, data="-"
    )
    assert "but the plan was compiled with" in message


def test_a_document_past_the_trained_length_gets_a_warning(work):
    folder = make_model(work.path("model"), "llama", **SHORT)

    def stderr(command, **options):
        plan = work.compile(folder, seq_len=64, **options)
        out = {"out": work.path("out")} if command == "train" else {}
        return run("sprun", command, plan, data=work.data(RECORDS), **out).stderr

    for command in ("train", "eval"):
        assert stderr(command).count("warning: a document has 40 tokens") == 1
    suggestion = stderr("eval").split("--rope-scaling '")[1].split("'")[0]
    assert json.loads(suggestion) == {"rope_type": "yarn", "factor": 3}
    assert "warning" not in stderr("train", rope_scaling=suggestion)
