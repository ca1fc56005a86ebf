"""`sprun serve` and the Python package: bad calls, and the folders that they write."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch

import spcc
from harness.programs import BIN, ROOT, Workspace, run
from harness.serving import start
from harness.trees import make_rollouts

RECORDS = make_rollouts(10, [5, 9, 3])
BAD_RECORDS = [
    ({"input_ids": [1, 67]}, "outside the model's vocabulary"),
    ({"input_ids": [1, 2], "labels": [2]}, "2 input_ids and 1 labels"),
    ({"input_ids": []}, "input_ids is empty"),
    ({"text": "Hello"}, "has no input_ids"),
    ({"input_ids": [1, 2], "advantages": 1}, "another loss"),
    ({"input_ids": [1] * 33}, "has 33 tokens, and a row has 32"),
    ({"input_ids": [1, 2], "weights": [0, math.nan]}, "weights has NaN"),
    ({"input_ids": {1, 2}}, "input_ids: set is no number"),
    ([1, 2], "must be a dict"),
]


@pytest.fixture(scope="module")
def plan(tmp_path_factory, llama):
    return Workspace(tmp_path_factory.mktemp("plan")).compile(llama)


def take_step(engine):
    engine.forward_backward(RECORDS)
    return {**engine.optim_step(lr=0.01), "seconds": 0}


@pytest.mark.parametrize("mesh", ["dp=1", "dp=2"])
def test_a_bad_record_is_named_and_changes_nothing(work, llama, mesh):
    plan = work.compile(llama, mesh=mesh)
    with start(plan) as engine:
        engine.forward_backward(RECORDS[:1])
        expected = take_step(engine)
    with start(plan) as engine:
        engine.forward_backward(RECORDS[:1])
        for record, reason in BAD_RECORDS:
            with pytest.raises(spcc.RecordError, match=r"^records\[3\]: ") as caught:
                engine.forward_backward([*RECORDS, record])
            assert reason in str(caught.value) and caught.value.index == 3
        with pytest.raises(spcc.RecordError, match=r"^records\[0\]: "):
            engine.forward([BAD_RECORDS[0][0]])
        assert take_step(engine) == expected


def test_arrays_and_tensors_are_lists(plan):
    ids = RECORDS[0]["input_ids"]
    forms = [ids, np.array(ids), torch.tensor(ids), tuple(map(np.int32, ids))]
    with start(plan) as engine:
        first, *others = (engine.forward([{"input_ids": x}])[0] for x in forms)
        assert engine.forward([]) == []
    assert first[0] == 0 and (first[1:] < 0).all()
    assert all(np.array_equal(first, other) for other in others)


def test_calls_out_of_order_are_refused(work, plan):
    with start(plan, steps=1) as engine:
        with pytest.raises(spcc.InputError, match="needs gradients"):
            engine.optim_step()
        with pytest.raises(spcc.InputError, match="a list of records"):
            engine.forward_backward(RECORDS[0])
        engine.forward_backward(RECORDS)
        for lr in (-1, math.nan):
            with pytest.raises(spcc.InputError, match="lr must be"):
                engine.optim_step(lr)
        with pytest.raises(spcc.InputError, match="Call optim_step first"):
            engine.save(work.path("run"))
        assert engine.optim_step()["lr"] == 2e-5
        engine.forward_backward(RECORDS)
        with pytest.raises(spcc.InputError, match="the schedule has ended"):
            engine.optim_step()
    with pytest.raises(spcc.EngineError, match="has been closed"):
        engine.forward(RECORDS)


def test_a_long_record_is_cut_only_on_request(plan, capsys):
    with start(plan, long_records="truncate") as engine:
        (values,) = engine.forward([{"input_ids": [1] * 40}])
    assert np.flatnonzero(values).tolist() == [*range(1, 32)] and len(values) == 40
    assert "drops 8 tokens" in capsys.readouterr().err


def test_a_call_past_the_limit_is_refused(plan):
    with start(plan, max_call_size=1000) as engine:
        with pytest.raises(spcc.InputError, match="1,000 bytes"):
            engine.forward_backward(RECORDS[0] for _ in iter(int, 1))
        assert take_step(engine)["records"] == 3


def test_the_protocol_on_standard_input(plan):
    line = json.dumps(RECORDS[0]) + "\n"

    def call(name, lines=""):
        return json.dumps({"call": name, "bytes": len(lines)}) + "\n" + lines

    calls = call("forward", 20 * line) + call("sample") + call("forward", line)
    result = run(
        "sprun", "serve", plan, max_call_size=1000, stdin=calls + call("close")
    )
    large, unknown, scored, closed = map(json.loads, result.stdout.splitlines())
    assert "--max-call-size" in large["error"] and "no call" in unknown["error"]
    assert len(scored["logprobs"][0]) == 15 and closed == {}
    said = run("sprun", "serve", plan, stdin=line, status=2).stderr
    assert "a call starts with a line like" in said


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"clip_hihg": 1}, "--clip-high"),
        ({"weights": "--help"}, "--help"),
        ({"lr": -1}, "--lr"),
        ({"schedule": "cosine"}, "Give --steps"),
        ({"merge_lora": True}, "has no adapters"),
        ({"resume": "nowhere"}, "holds none to resume from"),
    ],
)
def test_an_engine_that_cannot_start_says_why(plan, options, said):
    with pytest.raises(spcc.InputError, match=said):
        start(plan, **options)


def test_a_missing_sprun_is_named(plan, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(spcc.EngineError, match="Put sprun on the PATH"):
        spcc.Engine(plan)


def test_an_export_replaces_only_an_engines(work, llama, plan):
    other, policy = work.train(plan, RECORDS).out, work.path("it's $policy")
    before = (other / "model.safetensors").read_bytes()
    with start(plan, max_shard_size="40kB") as engine:
        with pytest.raises(spcc.InputError, match="that no engine exported"):
            engine.export(other)
        with pytest.raises(spcc.InputError, match="that the engine started from"):
            engine.export(llama)
        with pytest.raises(spcc.EngineError, match="Not a directory"):
            engine.export(plan / "policy")
        engine.export(policy)
    assert (other / "model.safetensors").read_bytes() == before
    assert len(list(policy.glob("*.safetensors"))) > 1
    with start(plan, overwrite=True) as engine:
        take_step(engine)
        for folder in (policy, other):
            engine.export(folder)
            assert [x.name for x in folder.glob("model*")] == ["model.safetensors"]
            assert json.loads((folder / "engine_export.json").read_text())["step"] == 1


def test_a_save_replaces_only_its_own_checkpoints(work, plan):
    folder = work.path("run")

    def list_steps():
        return sorted(int(x.name[5:]) for x in (folder / "checkpoints").iterdir())

    with start(plan) as engine:
        engine.save(folder)
        first = take_step(engine)
    with start(plan, resume=folder) as engine:
        assert take_step(engine) == first
        for _ in range(3):
            engine.save(folder)
            engine.save(folder)
            take_step(engine)
    assert list_steps() == [2, 3]
    with start(plan) as engine, pytest.raises(spcc.InputError, match="Resume from it"):
        engine.save(folder)
    with pytest.raises(spcc.InputError, match="another --seed"):
        start(plan, resume=folder, seed=1)
    assert list_steps() == [2, 3]
    said = run("sprun", "export", plan, checkpoint=folder, out=work.path("out")).stdout
    assert "from step 3" in said


def test_an_engine_goes_on_from_sprun_train(work, plan):
    options = {"steps": 2, "lr": 0.01, "schedule": "constant"}
    whole = work.train(plan, RECORDS[:1], **options)
    stopped = work.train(plan, RECORDS[:1], stop_after=1, **options)
    with start(plan, resume=stopped.out) as engine:
        engine.forward_backward(RECORDS[:1])
        metrics = engine.optim_step()
        with pytest.raises(spcc.InputError, match="a folder of sprun train"):
            engine.save(stopped.out)
    assert metrics["step"] == 2
    assert metrics["loss"] == pytest.approx(whole.metrics[1]["loss"], rel=1e-6)


def test_pip_installs_the_package_from_git(work, plan):
    repository, site = work.path("repository"), work.path("site")
    (repository / "tools").mkdir(parents=True)
    subprocess.run(
        ["cp", "-r", ROOT / "tools/python", repository / "tools"], check=True
    )
    git = ["git", "-C", repository, "-c", "user.name=A", "-c", "user.email=a@b"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Add the package"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    url = f"spcc @ git+{repository.as_uri()}#subdirectory=tools/python"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, url)

    assert (site / "spcc/py.typed").exists()
    script = f"""if True:
        import importlib.metadata, sys, spcc
        with spcc.Engine(sys.argv[1]) as engine:
            assert len(engine.forward({RECORDS})) == 3
        assert spcc.__file__.startswith(sys.argv[2])
        print(importlib.metadata.version("spcc"), *importlib.metadata.requires("spcc"))
    """
    env = {"PYTHONPATH": str(site), "PATH": str(BIN)}
    result = run(sys.executable, "-c", script, plan, site, env=env, cwd=work.folder)
    version, requirement = result.stdout.split()
    assert run("sprun", "--version").stdout.startswith(f"sprun {version} ")
    assert requirement.startswith("numpy")
