"""Files from elsewhere: no path in one leads out of its folder, and no value in one
is taken for another. test/fuzz looks for more such faults."""

import json
import os
import shutil
import time

import datasets
import pytest

from harness.programs import ROOT, refused, run
from harness.text import make_tokenizer, spdata

STORED = ROOT / "test/formats/1"
WEIGHTS = "model.safetensors"


@pytest.fixture
def model(work, llama):
    return shutil.copytree(llama, work.path("model"))


@pytest.fixture
def store(work):
    return shutil.copytree(STORED / "store", work.path("store"))


def edit(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def ways_to(target, folder):
    """Paths that lead from the folder to the target, which lies beside it."""
    (folder / "below").mkdir()
    return [str(target), f"../{target.name}", f"below/../../{target.name}"]


def evaluate(work, plan, **options):
    return refused(
        "sprun", "eval", plan, data=work.data([{"input_ids": [1, 2]}]), **options
    )


def refused_store(work, store):
    plan = work.compile(STORED / "model.json")
    return refused("sprun", "eval", plan, data=store, init="random")


def test_an_index_names_only_files_beside_it(work, model):
    plan = work.compile(model)
    outside = (model / WEIGHTS).rename(work.path(WEIGHTS))
    for name in [*ways_to(outside, model), "", ".", "..", "..\0x", "x" * 300]:
        index = {"weight_map": {"lm_head.weight": name}}
        (model / f"{WEIGHTS}.index.json").write_text(json.dumps(index))
        assert "not the name of a file in this folder" in evaluate(work, plan)


def test_a_store_names_only_shards_beside_it(work, store):
    outside = (store / "shard-00000.safetensors").rename(work.path("shard"))
    for name in [*ways_to(outside, store), "", ".", "..", "..\0x"]:
        edit(store / "manifest.json", shards=[{"file": name, "records": 5}])
        assert "a shard is not in its folder" in refused_store(work, store)


def test_a_store_takes_its_own_tokenizer_whatever_its_name(work, store):
    outside = work.path("tokenizer")
    outside.mkdir()
    (outside / "tokenizer.model").write_text("not the store's")
    edit(store / "manifest.json", tokenizer={"name": str(outside), "overrides": {}})
    out, plan = work.path("out"), work.compile(STORED / "model.json")
    run("sprun", "train", plan, data=store, init="random", steps=1, out=out)
    assert (out / "tokenizer.json").exists()
    assert not (out / "tokenizer.model").exists()


def test_a_tensors_name_is_no_path(work):
    graph = (ROOT / "test/fuzz/Inputs/bigram.mlir").read_text()
    source = work.path("graph.mlir")
    source.write_text(graph.replace('"table"', '"../../../table"'))
    plan, data = work.compile(source), work.data([{"input_ids": [1, 2]}])
    before, out = set(work.folder.rglob("*")), work.path("a") / "b/out"
    out.parent.mkdir(parents=True)
    run("sprun", "train", plan, data=data, init="random", out=out, save_every=1)
    made = {path for path in set(work.folder.rglob("*")) - before if path.is_file()}
    assert out / WEIGHTS in made
    assert all(path.is_relative_to(out) for path in made)


@pytest.fixture
def repository(work, model):
    """own/llama in a Hugging Face cache, whose files are links to blobs."""
    folder = work.path("hub") / "models--own--llama"
    shutil.copytree(model, folder / "blobs")
    (folder / "snapshots/1f").mkdir(parents=True)
    for file in model.iterdir():
        (folder / "snapshots/1f" / file.name).symlink_to(f"../../blobs/{file.name}")
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text("1f")
    return folder


def test_the_links_of_the_hub_cache_are_followed(work, model, repository):
    plan, records = work.compile(model), [{"input_ids": [1, 2, 3]}]
    env = {"HF_HUB_CACHE": str(repository.parent)}
    cached = work.evaluate(plan, records, weights="own/llama", env=env)
    assert cached == work.evaluate(plan, records)


def test_a_revision_names_only_a_snapshot(work, model, repository):
    plan, env = work.compile(model), {"HF_HUB_CACHE": str(repository.parent)}
    for revision in (str(model), os.path.relpath(model, repository / "snapshots")):
        (repository / "refs/main").write_text(revision)
        message = evaluate(work, plan, weights="own/llama", env=env)
        assert "refs/main: names no snapshot" in message


def test_an_adapters_base_must_be_the_plans_model(work, model):
    """This path may lead anywhere, so what it leads to is checked."""
    plan = work.compile(model, lora_rank=2)
    adapter = work.train(plan, [{"input_ids": [1, 2]}]).out
    edit(model / "config.json", hidden_size=8)
    for base, named in [
        (make_notes(work), "has no config.json"),
        (model, "hidden_size is 8"),
    ]:
        edit(adapter / "adapter_config.json", base_model_name_or_path=str(base))
        assert named in evaluate(work, plan, weights=adapter)


def make_notes(work):
    folder = work.path("notes")
    folder.mkdir()
    (folder / "tokenizer.model").write_text("no model's")
    return folder


def test_a_plans_source_gives_an_export_only_a_models_files(work, model):
    """This path may lead anywhere too."""
    plan, records = work.compile(model), [{"input_ids": [1, 2]}]
    for name in ("tokenizer.model", "notes.txt"):
        (model / name).write_text("a")
    out = work.train(plan, records, init="random").out
    assert (out / "tokenizer.model").exists()
    assert not (out / "notes.txt").exists()
    (model / "config.json").unlink()
    out = work.train(plan, records, init="random").out
    assert not (out / "tokenizer.model").exists()


def refused_text(work, source, tokenizer):
    words = source, "--tokenizer", tokenizer, "-o", work.path("store")
    return spdata(*words, status=2)[1]


@pytest.mark.parametrize("key", ["fast_tokenizer_files", "vocab", "chat_template"])
def test_a_tokenizer_names_only_its_own_files(work, key):
    folder = make_tokenizer(work.path("tokenizer"), template=None)
    outside = shutil.copy(folder / "tokenizer.json", work.path("tokenizer.4.0.json"))
    value = {
        "fast_tokenizer_files": [f"../{outside.name}"],
        "vocab": str(outside),
        "chat_template": [{"name": "../../../../escaped", "template": "a"}],
    }[key]
    edit(folder / "tokenizer_config.json", **{key: value})
    message = refused_text(work, work.data([{"text": "a"}]), folder)
    assert "tokenizer_config.json: names" in message
    assert "not in its folder" in message


def test_the_stale_paths_of_an_older_tokenizer_are_not_opened(work):
    folder, outside = make_tokenizer(work.path("tokenizer")), work.path("a.model")
    outside.write_text("no tokenizer")
    keys = ["tokenizer_file", "vocab_file", "special_tokens_map_file"]
    edit(folder / "tokenizer_config.json", **dict.fromkeys(keys, str(outside)))
    store = work.path("store")
    spdata(work.data([{"text": "a b"}]), "--tokenizer", folder, "-o", store)
    saved = [path.read_text() for path in (store / "tokenizer").iterdir()]
    assert saved
    assert "no tokenizer" not in saved


@pytest.mark.parametrize("file", ["state.json", "dataset_dict.json", "README.md"])
def test_a_dataset_names_only_its_own_files(work, file):
    outside, folder = work.path("outside"), work.path("dataset")
    datasets.Dataset.from_list([{"text": "a b"}]).save_to_disk(outside)
    arrow = f"../{outside.name}/data-00000-of-00001.arrow"
    if file == "state.json":
        shutil.copytree(outside, folder)
        edit(folder / file, _data_files=[{"filename": arrow}])
    else:
        folder.mkdir()
        (folder / file).write_text(
            json.dumps({"splits": [f"../{outside.name}"]})
            if file == "dataset_dict.json"
            else f"---\nconfigs:\n- config_name: default\n  data_files: {arrow}\n---\n"
        )
    message = refused_text(work, folder, STORED / "store/tokenizer")
    assert f"{file}: names" in message
    assert "not in its folder" in message


def test_a_datasets_links_are_followed(work):
    folder = work.path("dataset")
    folder.mkdir()
    (folder / "README.md").write_text("A dataset.")
    (folder / "train.jsonl").symlink_to(work.data([{"text": "a b"}]))
    out, _ = spdata(folder, "--tokenizer", STORED / "store/tokenizer", "-o", "-")
    assert len(json.loads(out)["input_ids"]) > 2


SHARD = {"file": "shard-00000.safetensors", "records": 5}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"largest_token": 1e300}, "largest_token is 1e+300"),
        ({"largest_token": 2**64 - 1}, "largest_token is 18446744073709551615"),
        ({"shards": [{**SHARD, "records": 5.5}]}, "records is 5.5"),
        ({"shards": [SHARD, SHARD]}, "twice"),
        (
            {"tokenizer": {"name": "a", "overrides": {"pad_token_id": 1e30}}},
            "pad_token_id is 1e+30",
        ),
    ],
)
def test_a_stores_counts(work, store, changes, named):
    edit(store / "manifest.json", **changes)
    assert named in refused_store(work, store)


def test_a_token_id_that_would_wrap(work, model, store):
    edit(store / "manifest.json", largest_token=1)
    vocabulary = {"model": {"vocab": {"a": 2**32 + 1}}}
    (model / "tokenizer.json").write_text(json.dumps(vocabulary))
    message = refused("sprun", "eval", work.compile(model), data=store)
    assert "has a token id outside" in message


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"pad_token_id": 2**64 - 1}, "pad_token_id is 18446744073709551615"),
        ({"rope_scaling": {"type": "linear", "factor": 1e-300}}, "do not fit in f32"),
    ],
)
def test_a_configs_numbers(work, model, changes, named):
    edit(model / "config.json", **changes)
    assert named in refused("spcc", model, "-o", work.path("job.plan"), seq_len=8)


def test_a_config_that_is_a_device(work, model):
    (model / "config.json").unlink()
    (model / "config.json").symlink_to(os.devnull)
    assert "is a device" in refused("spcc", model, "-o", work.path("a.plan"), seq_len=8)


def test_a_long_list_of_objects_takes_no_quadratic_time(work, model):
    plan = work.compile(model)
    (model / WEIGHTS).unlink()
    (model / f"{WEIGHTS}.index.json").write_text(json.dumps({"a": [{}] * 500_000}))
    start = time.monotonic()
    assert "has no weight_map" in evaluate(work, plan)
    # Linear time is under a second, and quadratic time is minutes.
    assert time.monotonic() - start < 30
