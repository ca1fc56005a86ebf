"""Checkpoints and large exports are written by several ranks."""

import json
import subprocess

import pytest
from safetensors.torch import load_file

from harness.families import make_data, make_model
from harness.models import make_llama
from harness.programs import BIN, flags, own_mpirun, run
from harness.reference import load
from harness.resuming import LENGTHS, Run

RECORDS = make_data("lm", LENGTHS)
INDEX = "model.safetensors.index.json"


def read_shards(folder):
    """Checks the index as it goes."""
    index, tensors = json.loads((folder / INDEX).read_text()), {}
    for path in folder.glob("*.safetensors"):
        shard = load_file(path)
        assert {index["weight_map"][name] for name in shard} == {path.name}
        tensors |= shard
    assert tensors.keys() == index["weight_map"].keys()
    assert index["metadata"]["total_size"] == sum(t.nbytes for t in tensors.values())
    return tensors


def assert_same(tensors, others):
    assert tensors.keys() == others.keys()
    assert all(tensor.equal(others[name]) for name, tensor in tensors.items())


@pytest.mark.parametrize(
    ("family", "compiled", "merge"),
    [
        ("llama", {"mesh": "dp=3"}, {}),
        ("gpt2", {"mesh": "dp=2,tp=2", "zero": 3}, {}),
        ("qwen2", {"mesh": "tp=2", "lora_rank": 2}, {"merge_lora": True}),
    ],
)
def test_shards_hold_what_one_file_would(work, family, compiled, merge):
    plan = work.compile(make_model(work.path("model"), family), **compiled)
    job = Run(work, plan, RECORDS, steps=1, save_every=1, **merge)
    job.train(max_shard_size="12KB")
    whole = work.path("whole")
    run("sprun", "export", plan, checkpoint=job.out, out=whole, **merge)
    assert_same(read_shards(job.out), load_file(whole / "model.safetensors"))
    assert_same(load(job.out).state_dict(), load(whole).state_dict())


def test_ranks_write_shards_at_once_and_in_large_writes(work, disk):
    # Under tensor parallelism a rank has half of each row of down_proj, which is
    # larger than what is gathered at a time.
    model = make_llama(work.path("model"), intermediate_size=27002)
    job = Run(work, work.compile(model, mesh="tp=2"), RECORDS[:1], steps=1, lr=0)
    disk.hold("pwrite", "model-0000")
    process = job.start(disk.launcher, max_shard_size="14MB")
    assert len(set(disk.wait_for_held(2))) == 2
    disk.release()
    assert process.wait(120) == 0
    writes = disk.list_calls("pwrite", "model-0000")
    assert sum(call.size for call in writes) / len(writes) > 2**20
    assert_same(read_shards(job.out), load_file(model / "model.safetensors"))


def test_ranks_need_no_folder_in_common(work, llama):
    hosts = [work.path("host"), work.path("host")]
    options = flags(data=work.data(RECORDS), out="out", max_shard_size="20KB", lr=0)
    command = [BIN / "sprun", "train", work.compile(llama, mesh="tp=2"), *options]
    for host in hosts:
        (host / "out").mkdir(parents=True)
    first, second = (["--wdir", host, *command] for host in hosts)
    subprocess.run([*own_mpirun(1), *first, ":", "-n", "1", *second], check=True)
    assert_same(read_shards(hosts[0] / "out"), load_file(llama / "model.safetensors"))
    assert not list((hosts[1] / "out").iterdir())


def test_replicas_share_the_writing_of_a_checkpoint(work, llama):
    job = Run(work, work.compile(llama, mesh="dp=3", zero=0), RECORDS)
    job.train(stop_after=1)
    files = job.checkpoints[0].glob("rank-*")
    sizes = [sum(t.numel() for t in load_file(file).values()) for file in files]
    assert sum(sizes) == 3 * load(llama).num_parameters()
    assert len(sizes) == 3
    assert max(sizes) < 1.01 * min(sizes)


def test_overwriting_leaves_no_older_weights(work, llama):
    job = Run(work, work.compile(llama), RECORDS, steps=1)
    job.train(max_shard_size="20KB")
    older = [
        "model.safetensors",
        "model.fp16.safetensors",
        "pytorch_model.bin",
        "tf_model.h5",
        "pytorch_model-00001-of-00002.bin",
        "pytorch_model.bin.index.json",
        "adapter_model.bin",
        "flax_model.msgpack",
        "consolidated.safetensors",
        "adapter_model.safetensors",
        "model.safetensors-00001-of-00002.safetensors",
        "model.safetensors.new",
        "layers-0.safetensors",
        "model.gguf",
        "model.best.safetensors",
        "training_args.bin",
    ]
    for name in older:
        (job.out / name).write_text("older")
    (job.out / INDEX).write_text('{"weight_map": {"x": "layers-0.safetensors"}}')
    said = job.train(overwrite=True, max_shard_size="100KB").stderr
    assert "model.gguf holds other weights" in said
    left = {name for name in older if (job.out / name).exists()}
    assert left == {"model.gguf", "model.best.safetensors", "training_args.bin"}
    (job.out / "model.best.safetensors").unlink()
    assert read_shards(job.out)
    job.train(overwrite=True)
    assert [x.name for x in job.out.glob("*safetensors*")] == ["model.safetensors"]
