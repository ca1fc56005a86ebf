"""spcc --train, and tokens that a job adds."""

import json

import pytest
import torch
from peft import PeftModel
from transformers import AutoTokenizer

from harness import reference
from harness.models import make_llama
from harness.programs import read_lines, refused, run, write_lines
from harness.text import VOCABULARY, make_tokenizer, read_store

TEXTS = [{"text": f"the sea is <calm> at {hour} <b,c>"} for hour in range(10)]


def write_job(work, text="", **config):
    model = work.folder / "model"
    if not model.exists():
        make_tokenizer(make_llama(model, vocab_size=VOCABULARY, **config))
        write_lines(work.folder / "texts.jsonl", TEXTS)
    job = work.folder / "job.yaml"
    common = "model: model\ninputs: [texts.jsonl]\nout: out\nseq_len: 64\ndtype: f32\n"
    job.write_text(common + "overwrite: true\n" + text)
    return job


def test_only_what_is_out_of_date_is_made_again(work):
    def train(text):
        said = run("spcc", config=write_job(work, text), train=True).stderr
        assert said.count("change nothing here") == ("packing" in text)
        names = ("job.plan", "job-tokens/manifest.json")
        return [(work.folder / name).stat().st_mtime_ns for name in names]

    plan, store = train("val_set_size: 0.2\npacking: true")
    assert read_lines(work.folder / "out/eval.jsonl")[0]["records"] == 2
    assert train("val_set_size: 0.2\nlr: 1e-3") == [plan, store]
    later = train("val_set_size: 0.2\nmesh: {sp: 2}")
    assert later[0] > plan and later[1] == store
    write_lines(work.folder / "texts.jsonl", TEXTS * 2)
    assert train("val_set_size: 0.2")[1] > store
    record = json.loads((work.folder / "out/run.json").read_text())
    assert record["model"] == str(work.folder / "model")
    assert record["mesh"] == {"dp": 1, "sp": 1, "tp": 1}
    assert (record["options"]["seq-len"], record["options"]["lr"]) == ("64", "2e-05")


def test_sprun_takes_the_same_file(work):
    job = write_job(work, "val_set_size: 0.2\nsteps: 2\nstop_after: 1")
    job.write_text(job.read_text().replace("overwrite: true", ""))
    run("spcc", config=job, train=True)
    run("sprun", "train", config=job, resume=True, stop_after=2)
    assert len(read_lines(work.folder / "out/metrics.jsonl")) == 2
    assert json.loads(run("sprun", "eval", config=job).stdout)["records"] == 2


def test_an_adapter_keeps_its_tokens_and_takes_more(work):
    run("spcc", config=write_job(work, "r: 2\nadd_tokens: [<calm>]"), train=True)
    (work.folder / "out").rename(work.folder / "first")
    for more, size in ("[]", 1), ("[<calm>, <rough>]", 2), ("[<rough>]", 2):
        job = write_job(work, f"weights: first\nadd_tokens: {more}")
        run("spcc", config=job, train=True)
        config = json.loads((work.folder / "out/model_config.json").read_text())
        tokenizer = AutoTokenizer.from_pretrained(work.folder / "out")
        assert len(tokenizer) == config["vocab_size"] == VOCABULARY + size


def test_refusals(work):
    job = write_job(work, "memory: 1KiB")
    assert "over --memory" in refused("spcc", config=job, train=True)
    assert not (work.folder / "job-tokens").exists()
    assert "--seq-len: with --train, set that in" in refused(
        "spcc", config=job, train=True, seq_len=8
    )
    assert "--train needs --config" in refused(
        "spcc", work.folder / "model", train=True
    )
    job = write_job(work, "columns: {text: other}")
    assert "texts.jsonl" in refused("spcc", config=job, train=True)
    job = write_job(work, "vocab_size: 100")
    assert "already has 400 rows" in refused("spcc", config=job, train=True)


@pytest.mark.parametrize("is_tied", [False, True])
def test_new_rows_start_at_the_mean_and_train_under_lora(work, is_tied):
    added = 'add_tokens: [<calm>, "<b,c>", </s>]\nmesh: tp=2\n'
    job = write_job(work, added + "lr: 0", tie_word_embeddings=is_tied)
    run("spcc", config=job, train=True)
    out, base = work.folder / "out", reference.load(work.folder / "model")
    tokenizer, grown = AutoTokenizer.from_pretrained(out), reference.load(out)
    assert len(tokenizer) == grown.config.vocab_size == VOCABULARY + 2
    stored = read_store(work.folder / "job-tokens")
    records = [{"input_ids": record["input_ids"]} for record in stored]
    assert {VOCABULARY, VOCABULARY + 1} < set(records[0]["input_ids"])
    for name in ("model.embed_tokens", "lm_head"):
        old, new = (model.get_submodule(name).weight for model in (base, grown))
        torch.testing.assert_close(new, torch.cat([old, old.mean(0).expand(2, -1)]))

    run("spcc", config=write_job(work, added + "lr: 1e-2\nr: 2"), train=True)
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    tuned = PeftModel.from_pretrained(base, out)
    rows = tuned.get_output_embeddings().weight[-2:]
    assert not rows[0].equal(rows[1])
    loss = work.evaluate(work.compile(out, seq_len=64), records)[0]["loss"]
    assert loss == pytest.approx(reference.mean_loss(tuned, records), rel=1e-5)

    data = work.folder / "job-tokens"
    plain = work.compile(work.folder / "model")
    assert "the same --add-tokens" in refused("sprun", "eval", plain, data=data)
