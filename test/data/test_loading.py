"""sprun on stores, streams and mixtures."""

import contextlib
import json
import os
import random
import shutil
import subprocess

import pytest
from safetensors.numpy import load_file, save_file
from transformers import AutoTokenizer, GenerationConfig

from harness import reference
from harness.models import make_llama, make_records
from harness.programs import BIN, Training, read_lines, refused, run
from harness.text import CHATML, VOCABULARY, make_tokenizer

LENGTHS = [random.Random(index).randint(2, 32) for index in range(700)]
RECORDS = make_records(LENGTHS, ignored=0.3)
# So small a window is widened to 128 rows, of which these records fill three.
SMALL_WINDOW = {"window": 1, "global_batch": 48, "lr": 1e-3}


@pytest.fixture
def train(work):
    def run_training(plan, *data, **options):
        out = work.path("out")
        words = [word for path in data for word in ("--data", path)]
        return Training(
            out, run("sprun", "train", plan, *words, out=out, **options).stdout
        )

    return run_training


def column(training, key):
    return [line[key] for line in training.metrics]


def test_two_shuffled_epochs_agree_on_any_mesh(work, model, store, train):
    folder = store(RECORDS)
    one, many = (
        train(work.compile(model, mesh=mesh), folder, epochs=2, **SMALL_WINDOW)
        for mesh in ("dp=1", "dp=3,sp=2")
    )
    assert column(many, "tokens") == column(one, "tokens")
    assert column(many, "loss") == pytest.approx(column(one, "loss"), rel=1e-5)
    assert sum(column(many, "tokens")) == 2 * sum(LENGTHS)
    assert sum(column(many, "labels")) == 2 * reference.count_labels(RECORDS)
    labels = column(one, "labels")
    assert labels[:3] != labels[len(labels) // 2 :][:3]
    assert f"{len(labels)} steps" in one.stdout


def test_a_store_and_its_json_lines_train_alike(work, model, store, train):
    plan = work.compile(model)
    stored, lines, reseeded = (
        train(plan, data, steps=3, seed=seed, **SMALL_WINDOW)
        for data, seed in [
            (store(RECORDS), 0),
            (work.data(RECORDS), 0),
            (store(RECORDS), 1),
        ]
    )
    assert column(stored, "loss") == column(lines, "loss") != column(reseeded, "loss")


def test_chats_from_a_store_match_transformers(work, model, store, encode, train):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    chats = [{"messages": turns * count} for count in (1, 2, 1)] + [
        {"text": "the Work"}
    ]
    plan = work.compile(model, seq_len=64, mesh="sp=2,tp=2")
    gradients = work.path("gradients")
    training = train(plan, store(chats), global_batch=3, save_grads=gradients)
    gradients.rename(training.out / "gradients.safetensors")
    reference.assert_first_step_matches(training, model, encode(chats))


def test_a_stream_is_the_same_on_any_mesh_from_a_pipe_or_a_file(work, model, train):
    data = work.data(RECORDS)
    piped = train(
        work.compile(model, mesh="dp=3,sp=2"),
        "-",
        stdin=data.read_text(),
        **SMALL_WINDOW,
    )
    read = train(work.compile(model), data, streaming=True, epochs=2, **SMALL_WINDOW)
    steps = len(piped.metrics)
    assert "a stream from standard input" in piped.stdout
    assert sum(column(piped, "tokens")) == sum(LENGTHS)
    assert sum(column(read, "tokens")) == 2 * sum(LENGTHS)
    assert column(piped, "loss") == pytest.approx(
        column(read, "loss")[:steps], rel=1e-5
    )


@pytest.mark.parametrize("mesh", ["dp=1", "sp=2"])
def test_spdata_piped_into_sprun(work, model, mesh):
    data = work.data([{"text": "under the terms of this License"}] * 50_000)
    producer = subprocess.Popen(
        [BIN / "spdata", data, "--tokenizer", model, "-o", "-"], stdout=subprocess.PIPE
    )
    out = work.path("out")
    with producer:
        command = [
            BIN / "sprun",
            "train",
            work.compile(model, mesh=mesh),
            "--data",
            "-",
        ]
        subprocess.run(
            [*command, "--steps", "3", "--out", out],
            stdin=producer.stdout,
            check=True,
            timeout=300,
        )
    assert producer.returncode == 0
    assert len(read_lines(out / "metrics.jsonl")) == 3


def test_ranks_read_no_further_into_a_pipe_than_they_need(work, model):
    """The producer gets to send one window, and little more."""
    command = [BIN / "sprun", "train", work.compile(model, mesh="dp=2"), "--data", "-"]
    options = ["--window", "1", "--steps", "30", "--out", work.path("out")]
    block, sent = work.data(RECORDS).read_bytes(), 0
    job = subprocess.Popen([*command, *options], stdin=subprocess.PIPE, bufsize=0)
    with job, contextlib.suppress(BrokenPipeError):
        while sent < 2**28:
            sent += job.stdin.write(block)
    assert job.returncode == 0
    assert sent < 2**20


@pytest.mark.parametrize("data", ['<(cat "$1")', '/dev/stdin < "$1"', '-:1 < "$1"'])
def test_the_shells_ways_to_give_a_stream(work, model, data):
    command = f'"$2" eval "$3" --data={data}'
    words = [work.data(RECORDS[:5]), BIN / "sprun", work.compile(model, mesh="dp=2")]
    out = subprocess.check_output(
        ["bash", "-c", command, "-", *words], stdin=subprocess.DEVNULL
    )
    assert json.loads(out)["records"] == 5


def test_evaluation_data_is_checked_before_any_step(work, model):
    bad, out = work.data([*RECORDS, 7]), work.path("out")
    options = {"data": work.data(RECORDS), "eval_data": bad, "out": out, **SMALL_WINDOW}
    assert ":701: " in refused(
        "sprun", "train", work.compile(model), streaming=True, **options
    )
    assert not out.exists()


def test_scores_of_a_stream_follow_the_input(work, model):
    plan = work.compile(model, mesh="dp=2", micro_batch=8)
    _, whole = work.evaluate(plan, RECORDS)
    summary, streamed = work.evaluate(plan, RECORDS, streaming=True, window=1)
    assert summary["records"] == len(RECORDS)
    assert [score["loss"] for score in streamed] == pytest.approx(
        [score["loss"] for score in whole], rel=1e-5
    )


def test_a_bad_record_late_in_a_stream_costs_no_step(work, model):
    text = work.data(RECORDS).read_text() + "oops\n"
    words = "train", work.compile(model, mesh="sp=2")
    out = work.path("out")
    message = refused("sprun", *words, data="-", stdin=text, out=out, **SMALL_WINDOW)
    assert "standard input:701: is not valid JSON" in message
    assert (out / "model.safetensors").exists()

    options = {"out": work.path("out"), "skip_bad_records": True, **SMALL_WINDOW}
    assert (
        "skipped 1 bad record"
        in run("sprun", *words, data="-", stdin=text, **options).stderr
    )


@pytest.mark.parametrize(
    ("options", "named"),
    [({"epochs": 2}, "only once"), ({"schedule": "cosine"}, "Give --steps")],
)
def test_what_a_pipe_cannot_do(work, model, options, named):
    text, plan = work.data(RECORDS).read_text(), work.compile(model)
    options = {"data": "-", "out": work.path("out"), **options, **SMALL_WINDOW}
    assert named in refused("sprun", "train", plan, stdin=text, **options)


def test_datasets_mix_by_weight(work, model, store, train):
    long, short = store(make_records([16] * 60)), work.data(make_records([2] * 10))
    plan = work.compile(model)
    weighted = train(plan, f"{long}:3", f"{short}:1")
    assert sum(column(weighted, "tokens")) == 60 * 16 + 20 * 2
    assert sum(column(train(plan, long, short), "tokens")) == 60 * 16 + 10 * 2
    assert "is no weight" in refused("sprun", "eval", plan, data=f"{long}:-1")


def test_json_lines_as_people_save_them(work, model):
    plan, clean = work.compile(model), work.data(RECORDS[:4])
    text = (
        clean.read_text()
        .replace("{", '{"id": null, ')
        .replace("input_ids", "Input_IDs")
    )
    messy = work.path("données.jsonl")
    messy.write_bytes(text.replace("\n", "\r\n\r\n").rstrip().encode("utf-8-sig"))
    first, second = (
        run("sprun", "eval", plan, data=data).stdout for data in (clean, messy)
    )
    assert first == second


def test_the_limits_on_a_line(work, model):
    plan, data = work.compile(model), work.path("data.jsonl")
    data.write_text('{"input_ids": [1], "x": ' + "[" * 10**5 + "]" * 10**5 + "}")
    assert "nested more than 64" in refused("sprun", "eval", plan, data=data)
    os.truncate(data, 2**30)
    assert "data.jsonl:1: is longer than 256 MiB" in refused(
        "sprun", "eval", plan, data=data
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [("it's raw.jsonl", '{"text": "the Work"}\n'), ("book.txt", "the Work\n")],
)
def test_raw_text_gets_a_command_that_works(work, model, name, content):
    plan = work.compile(model)
    (work.folder / name).write_text(content)
    message = refused("sprun", "eval", plan, data=name, cwd=work.folder)
    (command,) = [line for line in message.splitlines() if line.startswith("  spdata ")]
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run(command, shell=True, cwd=work.folder, env=environment, check=True)
    (folder,) = work.folder.glob("*-tokens")
    assert json.loads(run("sprun", "eval", plan, data=folder).stdout)["records"] == 1


def test_a_store_of_another_tokenizer_is_refused(work, model, store):
    other = shutil.copytree(model, work.path("other"))
    path = other / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    path.write_text(json.dumps(tokenizer))
    plan, folder = work.compile(other), store([{"text": "a"}])
    run("sprun", "eval", plan, data=folder)

    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    path.write_text(json.dumps(tokenizer))
    assert "which is not the model's" in refused("sprun", "eval", plan, data=folder)


def test_overrides_travel_into_the_export(work, store, train):
    base = make_llama(work.path("base"), vocab_size=VOCABULARY, eos_token_id=1)
    make_tokenizer(base, template=None)
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    words = ["--tokenizer", base, "--chat-template", CHATML]
    folder = store(
        [{"messages": turns}], *words, "--eos-token=<|end|>", "--pad-token=</s>"
    )
    plan = work.compile(base)
    out = train(plan, folder).out

    tokenizer = AutoTokenizer.from_pretrained(out)
    assert tokenizer.chat_template == CHATML
    assert (tokenizer.eos_token, tokenizer.pad_token) == ("<|end|>", "</s>")
    assert GenerationConfig.from_pretrained(out).eos_token_id == [3, 1]
    run("sprun", "eval", plan, data=folder, weights=out)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"format_version": 2}, "Upgrade sprun"),
        ({"task": "preference"}, "the plan's task is lm"),
        ({"largest_token": VOCABULARY}, "outside the model's vocabulary"),
        ({"shards": [{"file": "../x", "records": 2}]}, "not in its folder"),
        ({"shards": [{"file": "shard-00000.safetensors", "records": 3}]}, "do not fit"),
        ({"shards": 7}, "is damaged"),
    ],
)
def test_a_bad_manifest(work, model, store, changes, named):
    path = store(RECORDS[:2]) / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))
    assert named in refused("sprun", "eval", work.compile(model), data=path.parent)


@pytest.mark.parametrize("name", ["input_ids", "input_ids.offsets", "targets"])
def test_a_damaged_shard(work, model, store, name):
    path = store(RECORDS[:2]) / "shard-00000.safetensors"
    tensors = {key: value.copy() for key, value in load_file(path).items()}
    tensors[name][1] = 10**6
    save_file(tensors, path)
    assert "is damaged" in refused(
        "sprun", "eval", work.compile(model), data=path.parent
    )
