"""A GPU plan where it cannot run: one clear message, before any work."""

import json
import shutil

import pytest

from harness import experts
from harness.models import make_llama, make_records
from harness.programs import BIN, refused, run
from harness.reference import assert_tensors_close

RECORDS = make_records([9, 12])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_llama(tmp_path_factory.mktemp("model"), head_dim=8)


def refuse(work, plan, program="sprun", **options):
    out, data = work.path("out"), work.data(RECORDS)
    message = refused(program, "train", plan, data=data, out=out, **options)
    assert not out.exists()
    return message


@pytest.mark.parametrize(
    ("target", "gpu", "said"),
    [
        ("sm_80", {"driver": "0.0"}, "this host has no NVIDIA driver"),
        ("sm_80", {"driver": "12.4"}, "the NVIDIA driver is for CUDA 12.4"),
        ("sm_80", {"arch": "sm_75"}, "is sm_75, and sprun needs sm_80"),
        ("sm_90", {"arch": "sm_80"}, "is sm_80. Compile with --target sm_80"),
        ("sm_90", {"memory": "16MiB"}, "on each GPU, and"),
        ("sm_80", {"memory": "600MiB"}, "and a reserve of 1.00 GiB on each GPU"),
    ],
)
def test_a_gpu_that_will_not_do(work, model, target, gpu, said):
    plan = work.compile(model, dtype="bf16", target=target)
    assert said in refuse(work, plan, gpu=gpu)


@pytest.mark.parametrize(
    ("visible", "said"),
    [
        ("", "none is visible"),
        ("3", "ranks 0 and 1 see the same single GPU"),
        ("0,1", "this host has 4 ranks and 2 visible GPUs"),
    ],
)
def test_too_few_gpus(work, model, visible, said):
    plan = work.compile(model, dtype="bf16", target="sm_80", mesh="sp=4")
    assert said in refuse(work, plan, gpu={}, env={"CUDA_VISIBLE_DEVICES": visible})


@pytest.fixture
def sprun_without_cuda(work):
    """A copy whose CUDA module needs a library that is not there."""
    for file in ("bin/sprun", "lib/libsprun_cpu.so", "lib/libsprun_cuda.so"):
        (work.folder / file).parent.mkdir(exist_ok=True)
        shutil.copy(BIN.parent / file, work.folder / file)
    module = work.folder / "lib/libsprun_cuda.so"
    module.write_bytes(module.read_bytes().replace(b"libnccl.so", b"libnone.so"))
    return work.folder / "bin/sprun"


def test_a_host_without_cudas_libraries(work, model, sprun_without_cuda):
    plan = work.compile(model, dtype="bf16", target="sm_90")
    message = refuse(work, plan, sprun_without_cuda)
    assert "the plan is for sm_90 GPUs" in message
    assert "libnone.so.2: cannot open" in message

    data, out = work.data(RECORDS), work.path("out")
    checked = run(sprun_without_cuda, "train", plan, data=data, out=out, dry_run=True)
    assert "dry run:" in checked.stdout
    on_cpu = run(sprun_without_cuda, "eval", work.compile(model), data=data)
    assert '"loss"' in on_cpu.stdout


def test_faulty_hopper_kernels_give_way_to_the_older_ones(work):
    model = make_llama(work.path("model"), head_dim=8)
    hopper, ampere = (
        work.train(
            work.compile(model, target=target, dtype="bf16"),
            make_records([20, 9]),
            gpu={},
            env=env,
        )
        for target, env in [("sm_90", {"SP_EMULATE_FAULTY_WGMMA": "1"}), ("sm_80", {})]
    )
    assert_tensors_close(hopper.gradients, ampere.gradients, 0)


def test_faulty_grouped_gemms_give_way_to_the_older_ones(work):
    model = experts.make_model(work.path("model"), "mixtral", num_hidden_layers=1)
    result = run(
        "sprun",
        "eval",
        work.compile(model, target="sm_90", dtype="bf16"),
        data=work.data(RECORDS),
        gpu={},
        env={"SP_EMULATE_FAULTY_WGMMA": "1"},
    )
    assert "grouped GEMM kernels failed" in result.stderr
    older = work.compile(model, target="sm_80", dtype="bf16")
    expected = run("sprun", "eval", older, data=work.data(RECORDS), gpu={})
    assert json.loads(result.stdout)["loss"] == json.loads(expected.stdout)["loss"]
