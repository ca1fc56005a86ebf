"""Records for mlm and classify: masking, classes, stores and refusals."""

import json

import pytest
from transformers import AutoTokenizer, BertTokenizer, RobertaTokenizer

from harness import families
from harness.families import load, make_data, make_model
from harness.programs import read_lines, refused, run
from harness.text import read_store, spdata

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = [f"w{number}" for number in range(62)]


def add_tokenizer(folder):
    vocabulary = {token: index for index, token in enumerate(SPECIAL + WORDS)}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return add_tokenizer(make_model(tmp_path_factory.mktemp("bert"), "bert", "mlm"))


def test_masking_is_drawn_anew_each_epoch_and_alike_on_every_mesh(work, bert):
    records = [{"input_ids": [2, *range(5, 45), 3]}] * 40
    first, second = (
        work.train(
            work.compile(bert, task="mlm", seq_len=48, mesh=mesh),
            records,
            global_batch=40,
            epochs=3,
            lr=0,
        ).metrics
        for mesh in ("dp=1", "dp=2,sp=2")
    )
    assert len({line["loss"] for line in first}) == 3
    for one, other in zip(first, second, strict=True):
        assert one["labels"] == other["labels"] == pytest.approx(0.15 * 1600, rel=0.2)
        assert one["loss"] == pytest.approx(other["loss"], rel=1e-5)


def test_special_tokens_are_never_masked(work, bert):
    plan = work.compile(bert, task="mlm")
    assert (
        work.evaluate(plan, [{"input_ids": [0, 1, 2, 3, 4] * 6}] * 9)[0]["labels"] == 0
    )


def test_robertas_tokenizer_names_none_of_its_special_tokens(work):
    folder = make_model(work.path("model"), "roberta", "mlm", type_vocab_size=1)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *"abcdĠ"]
    RobertaTokenizer(
        vocab={t: i for i, t in enumerate(tokens)}, merges=[]
    ).save_pretrained(folder)
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 512}')
    plan = work.compile(folder, task="mlm")
    assert (
        work.evaluate(plan, [{"input_ids": [0, 1, 2, 3, 4] * 6}] * 9)[0]["labels"] == 0
    )
    words = [{"input_ids": [5, 6, 7] * 9}] * 9
    assert work.evaluate(plan, words) == work.evaluate(plan, words, mask_token_id=4)

    store = work.path("tokens")
    pair = work.data([{"text": "a b", "text_pair": "cd", "label": 1}])
    spdata(pair, "-o", store, "--tokenizer", folder, "--task", "classify")
    (record,) = read_store(store)
    assert (
        record["input_ids"]
        == AutoTokenizer.from_pretrained(folder)("a b", "cd").input_ids
    )
    assert not any(record.get("token_type_ids", []))


def test_masking_needs_a_mask_token(work):
    plan = work.compile(make_model(work.path("model"), "bert", "mlm"), task="mlm")
    records = [{"input_ids": list(range(30))}] * 4
    assert "Give --mask-token-id" in refused(
        "sprun", "eval", plan, data=work.data(records)
    )
    summary, scores = work.evaluate(plan, records, mask_token_id=4)
    assert summary["labels"] == sum(line["labels"] for line in scores) > 0


def test_a_store_of_text_is_masked_like_its_ids(work, bert):
    store, plan = work.path("tokens"), work.compile(bert, task="mlm")
    texts = work.data([{"text": " ".join(WORDS[i : i + 20])} for i in range(9)])
    run("spdata", texts, "-o", store, tokenizer=bert, task="mlm")
    records = [{"input_ids": [2, *range(5 + i, 25 + i), 3]} for i in range(9)]
    summary = json.loads(run("sprun", "eval", plan, data=store).stdout)
    assert summary == work.evaluate(plan, records)[0]


def test_a_job_file_gives_a_masked_model_named_classes(work, bert):
    names = ["low", "middle", "high, very"]
    examples = [
        {
            "text": " ".join(WORDS[i : i + 4]),
            "text_pair": WORDS[i],
            "label": names[i % 3],
        }
        for i in range(9)
    ]
    job = work.folder / "job.json"
    keys = {
        "model": str(bert),
        "inputs": [str(work.data(examples))],
        "task": "classify",
    }
    keys |= {"label_names": names, "data": "tokens", "plan": "job.plan", "out": "tuned"}
    job.write_text(json.dumps({**keys, "seq_len": 32, "dtype": "f32", "lr": 1e-3}))
    run("spdata", config=job)
    run("spcc", config=job)
    assert "no bert.pooler.dense.bias" in run("sprun", "train", config=job).stderr

    model = load(work.folder / "tuned", "classify")
    assert model.config.id2label == dict(enumerate(names))
    tokenizer = BertTokenizer.from_pretrained(work.folder / "tuned")
    records = [
        {**tokenizer(x["text"], x["text_pair"]), "label": names.index(x["label"])}
        for x in examples
    ]
    run("sprun", "eval", config=job, scores=work.folder / "scores.jsonl")
    expected = [families.encoder_loss(model, record)[0].item() for record in records]
    actual = [line["loss"] for line in read_lines(work.folder / "scores.jsonl")]
    assert actual == pytest.approx(expected, rel=1e-4)

    other = work.compile(bert, task="classify", label_names="middle,low,high")
    assert "was made with the labels" in refused(
        "sprun", "eval", other, data=work.folder / "tokens"
    )


@pytest.mark.parametrize("task", ["mlm", "classify"])
def test_a_record_past_the_table_of_positions_is_truncated(work, task):
    folder, (record,) = (
        make_model(work.path("model"), "bert", task),
        make_data(task, [60]),
    )
    plan = work.compile(folder, task=task, seq_len=64)
    cut = {k: v[:48] if isinstance(v, list) else v for k, v in record.items()}
    families.assert_step_matches(
        work.train(plan, [record]), load(folder, task), task, [cut]
    )
    message = refused(
        "sprun", "eval", plan, data=work.data([record]), long_records="refuse"
    )
    assert "has 60 tokens, and the model has 48 positions" in message


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": 2}, "the integers from 0 to 1"),
        ({"label": "yes"}, 'label is "yes"'),
        ({"label": None}, "has no label"),
        ({"token_type_ids": [0, 3]}, "token_type_ids[1] is 3"),
        ({"token_type_ids": [0]}, "has 2 input_ids and 1 token_type_ids"),
        ({"causal": True}, "brings its own mask"),
    ],
)
def test_a_bad_record(work, bert, keys, message):
    good = {"input_ids": [5, 6], "label": 1}
    data = work.data([good, {**good, **keys}])
    error = refused("sprun", "eval", work.compile(bert, task="classify"), data=data)
    assert f"{data}:2: " in error
    assert message in error
