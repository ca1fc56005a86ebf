"""Runs that would look fine and are not are refused, or warned of."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness.models import make_llama, make_records
from harness.programs import refused, run

IDS = {"input_ids": [3, 4, 5, 6]}
PAIR = {"prompt_ids": [3], "chosen_ids": [4], "rejected_ids": [5]}


def dry_run(work, plan, records, **options):
    files = {"data": work.data(records), "out": work.path("out")}
    result = run("sprun", "train", plan, dry_run=True, **files, **options)
    assert ("the options agree" in result.stdout) == ("warning:" not in result.stderr)
    return result.stderr


def test_a_key_that_decides_what_is_trained_is_refused(work, llama):
    plan = work.compile(llama)
    for extra in (
        {"position_ids": [0, 1, 0, 1]},
        {"attention_mask": [1, 1, 2, 2]},
        {"seq_lengths": [2, 2]},
        {"cu_seqlens": [0, 2, 4]},
        {"loss_mask": [0, 0, 1, 1]},
        {"completion_mask": [False, False, True, True], "labels": [-100, 4, 5, 6]},
        {"loss_weights": [1, 1, 0.5, 1]},
        {"Weight": 0},
        {"loss": False},
        {"label": False},
        {"advantages": 1.0},
        {"teacher_ids": [[1], [2], [3], [4]]},
        {"shift_labels": [4, 5, 6, -100]},
        {"train_on_inputs": False},
        {"roles_to_train": ["assistant"]},
        {"loss_mask": [[0, 0, 1, 1]]},
        {"loss_mask": "[0, 0, 1, 1]"},
        {"loss_mask": [1, 1, 0.5, 1]},
        {"weights": [1, None, 1, 1]},
        {"weight": "0.5"},
        {"train": "False"},
        {"label": "false"},
        {"advantage": "-1.5"},
    ):
        message = refused("sprun", "eval", plan, data=work.data([IDS, IDS | extra]))
        assert "data.jsonl:2: " in message
        assert next(iter(extra)) in message
    plan = work.compile(llama, task="dpo")
    for extra, cause in (
        ({"margin": 2}, "margin is 2"),
        ({"chosen_labels": [-100]}, "chosen_labels is [-100]"),
        ({"prompt_attention_mask": [0]}, "prompt_attention_mask marks padding"),
    ):
        assert cause in refused("sprun", "eval", plan, data=work.data([PAIR | extra]))


def test_keys_that_change_nothing_are_harmless(work, llama):
    plan, record = work.compile(llama), IDS | {"labels": [-100, -100, 5, 6]}
    extra = {
        "position_ids": [0, 1, 2, 3],
        "attention_mask": [1] * 4,
        "seq_lengths": [4],
    }
    extra |= {"loss_mask": [0, 0, 1, 1], "weight": 1, "label": 0, "loss": 0.0}
    extra |= {"weights": "heavy", "mask": "[MASK]", "document_ids": ["a"]}
    extra |= {"advantages": None, "source": "web", "margin": 3}
    assert work.evaluate(plan, [record | extra]) == work.evaluate(plan, [record])


def test_an_option_that_the_task_ignores_is_named(work, llama):
    options = {"beta": 0.5, "mask_token_id": 3, "reference_weights": llama}
    said = dry_run(work, work.compile(llama), [IDS], **options)
    for flag in ("--beta", "--mask-token-id", "--reference-weights"):
        assert f"warning: {flag} is ignored" in said
    plan = work.compile(llama, task="dpo")
    assert dry_run(work, plan, [PAIR], beta=0.5) == ""
    assert "split is ignored" in dry_run(work, plan, [PAIR], long_records="split")


def test_an_adapters_dropped_settings_are_named(work, llama):
    plan = work.compile(llama, lora_rank=2)
    adapter = work.train(plan, [IDS]).out
    assert dry_run(work, plan, [IDS], weights=adapter) == ""
    path = adapter / "adapter_config.json"
    settings = {"lora_dropout": 0.05, "revision": "v2"}
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    said = dry_run(work, plan, [IDS], weights=adapter)
    for key, value in settings.items():
        assert f"warning: {path} has {key} {json.dumps(value)}" in said


@pytest.mark.parametrize("kind", ["copy", "nearly alike", "zero", "mean"])
def test_labels_whose_untrained_rows_lora_freezes_are_named(work, kind):
    model = make_llama(work.path("model"))
    weights = load_file(model / "model.safetensors")
    head = weights["lm_head.weight"]
    head[60] = {
        "copy": head[10],
        "nearly alike": head[61] + 1e-4 * torch.randn(head.shape[1]),
        "zero": 0 * head[60],
        "mean": head[:60].mean(0) * 60 / 66 + head[61:].mean(0) * 6 / 66,
    }[kind].clone()
    save_file(weights, model / "model.safetensors")
    plan, records = work.compile(model, lora_rank=2), [{"input_ids": [3, 4, 60]}]
    said = dry_run(work, plan, records)
    assert "1 token with untrained rows in lm_head.weight, such as 60" in said
    assert dry_run(work, plan, make_records([30], vocabulary=10)) == ""
    assert dry_run(work, work.compile(model), records) == ""


def test_the_export_of_a_graph_is_not_taken_for_the_stock_model(work, llama):
    graph = work.path("graph.mlir")
    run("spcc", llama, "-o", graph, emit="graph")
    assert dry_run(work, work.compile(graph), [IDS], weights=llama) == ""
    graph.write_text(graph.read_text().replace("graph.swiglu", "graph.add"))
    assert "If the graph was edited" in dry_run(
        work, work.compile(graph), [IDS], weights=llama
    )


def train_while_weights_change(work, llama, change, **options):
    """Calls `change` with the weights' file, once sprun has loaded it."""
    model = shutil.copytree(llama, work.path("model"))
    plan = work.compile(model, lora_rank=2)
    pipe, out = work.path("pipe"), work.path("out")
    os.mkfifo(pipe)

    def feed():
        # These fill several windows, and the run cannot end before its stream does.
        with pipe.open("w") as stream:
            print(*[json.dumps(IDS)] * 2000, sep="\n", file=stream, flush=True)
            deadline, log = time.monotonic() + 60, out / "metrics.jsonl"
            while not (log.exists() and log.read_text()):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            change(model / "model.safetensors")

    options |= {"streaming": True, "window": 1}
    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(feed)
        try:
            said = run("sprun", "train", plan, data=pipe, out=out, **options).stderr
        finally:
            # Frees the writer if sprun never opened the pipe.
            reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
            feeding.result()
            os.close(reader)
    return out, said


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))


def replace(path):
    shutil.copy(path, path.with_suffix(".new")).replace(path)


def test_overwritten_first_weights_are_not_merged(work, llama):
    options = {"merge_lora": True, "status": 1}
    out, said = train_while_weights_change(work, llama, overwrite, **options)
    assert "model.safetensors was overwritten during the run" in said
    assert not (out / "model.safetensors").exists()
    assert len(list(out.glob("checkpoints/step-*"))) == 1


def test_replaced_first_weights_are_still_merged(work, llama):
    out, said = train_while_weights_change(work, llama, replace, merge_lora=True)
    assert "during the run" not in said
    assert (out / "model.safetensors").exists()


@pytest.mark.parametrize("change", [overwrite, replace])
def test_an_adapter_whose_model_has_changed_is_named(work, llama, change):
    out, said = train_while_weights_change(work, llama, change)
    assert "model.safetensors has changed during the run" in said
    assert (out / "adapter_model.safetensors").exists()


def test_an_export_over_its_own_reference_is_named(work, llama):
    model = shutil.copytree(llama, work.path("model"))
    data = work.data([PAIR])
    plan, options = (
        work.compile(model, task="dpo"),
        {"overwrite": True, "dry_run": True},
    )
    said = run("sprun", "train", plan, data=data, out=model, **options).stderr
    assert "holds the reference model" in said
