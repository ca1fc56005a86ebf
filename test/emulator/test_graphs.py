"""Runs of launches as CUDA graphs, on emulated GPUs."""

import pytest
import torch

from harness.families import make_model
from harness.models import make_records
from harness.programs import BIN, refused, run

# The steps differ in how many tiles of the loss they fill.
RECORDS = make_records([32, 31, 6, 10])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("model"), "llama")


def compile_for(work, model, **options):
    return work.compile(model, target="sm_80", dtype="bf16", loss_tile=12, **options)


@pytest.mark.parametrize("options", [{}, {"mesh": "sp=2"}, {"micro_batch": 2}], ids=str)
def test_graphs_change_no_bit(work, model, options):
    plan = compile_for(work, model, **options)
    settings = [{}, {"SPRUN_CUDA_GRAPHS": "0"}, {"SP_EMULATE_NO_GRAPHS": "1"}]
    graphed, *others = (
        work.train(plan, RECORDS, gpu={}, env=env, lr=1e-2).weights for env in settings
    )
    for other in others:
        assert all(torch.equal(graphed[name], other[name]) for name in graphed)


def test_a_pass_is_a_few_graphs(work, model):
    result = run(
        "sprun",
        "train",
        compile_for(work, model),
        data=work.data(RECORDS[2:3]),
        out=work.path("out"),
        gpu={},
        env={
            "NVTX_INJECTION64_PATH": str(BIN.parent / "lib/librange_log.so"),
            "SPRUN_CUDA_GRAPHS": "1",
        },
    )
    step = result.stderr.partition("range 0 micro_batch\n")[2].splitlines()
    # The way forward, one tile of the loss, the way back, and the update.
    assert [" to " in line for line in step if line.startswith("range 1")] == [True] * 4


def test_a_bad_setting(work, model):
    message = refused(
        "sprun",
        "eval",
        compile_for(work, model),
        data=work.data(RECORDS),
        gpu={},
        env={"SPRUN_CUDA_GRAPHS": "off"},
    )
    assert "SPRUN_CUDA_GRAPHS must be 0 or 1, not 'off'" in message
