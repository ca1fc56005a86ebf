"""sprun beside an NCCL that takes memory, connects late and waits for lost ranks."""

import json
import os
import re

import pytest

from harness.models import make_llama, make_records
from harness.programs import BIN, own_mpirun, refused, run

MIB = 2**20
RECORDS = make_records([20, 9])
JOB = {"dtype": "bf16", "target": "sm_80"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return make_llama(folder, head_dim=8, num_hidden_layers=1)


def compile_with_need(work, model, **options):
    """A plan, and the least budget that it fits."""
    report = work.path("report.json")
    plan = work.compile(model, report=report, **JOB, **options)
    memory = json.loads(report.read_text())["memory"]
    return plan, memory["device_bytes"] + memory["reserve_bytes"]


def fail(work, plan, status, **options):
    data, out = work.data(RECORDS), work.path("out")
    words = ["sprun", "train", plan]
    return run(*words, data=data, out=out, status=status, **options).stderr


@pytest.mark.parametrize("mesh", ["dp=1", "sp=8", "dp=2,sp=2,tp=2"])
def test_a_plan_that_fills_its_budget_trains(work, model, mesh):
    plan, need = compile_with_need(work, model, mesh=mesh, zero=3)
    assert len(work.train(plan, RECORDS, gpu={"memory": need}).metrics) == 1


def test_what_is_really_taken_decides_and_not_the_reserve(work, model):
    """So a plan from before the reserve grew runs wherever it fits."""
    plan, need = compile_with_need(work, model, mesh="sp=2")
    work.train(plan, RECORDS, gpu={"memory": need - 300 * MIB})
    message = fail(work, plan, 2, gpu={"memory": need - 600 * MIB})
    assert message.count("error:") == 1
    assert "and a reserve of 2.41 GiB on each GPU" in message


@pytest.mark.parametrize("name", ["NCCL_MIN_CTAS", "NCCL_MIN_NCHANNELS"])
def test_more_channels_are_followed_and_named_if_they_do_not_fit(work, model, name):
    plan, need = compile_with_need(work, model, mesh="sp=2")
    message = fail(work, plan, 2, gpu={"memory": need}, env={name: "32"})
    assert "NCCL 1.75 GiB (reserved: 1.41 GiB). Settings such as" in message


def test_settings_that_would_outlast_the_timeout_are_refused(work, model):
    plan, file = work.compile(model, mesh="dp=2", **JOB), work.path("nccl.conf")
    file.write_text("NCCL_DEBUG=WARN\nNCCL_RUNTIME_CONNECT=1\n")
    for env, said in [
        ({"NCCL_CONF_FILE": str(file)}, "NCCL_RUNTIME_CONNECT"),
        ({"NCCL_COMM_BLOCKING": "0"}, "Set NCCL_COMM_BLOCKING to 1"),
    ]:
        assert said in refused("sprun", "measure", plan, gpu={}, env=env)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("ncclSend", "(--timeout) in the first all-to-all of ranks 0, 1"),
        ("ncclCommDestroy", "(--timeout) in the end of NCCL"),
    ],
)
def test_a_rank_that_never_comes_ends_the_job(work, model, call, said):
    plan = work.compile(model, mesh="sp=2", **JOB)
    env = {"SP_EMULATE_STALL": f"{call}:1"}
    assert said in fail(work, plan, 1, gpu={}, env=env, timeout=5)


def run_ranks(ranks, setting, *words, **options):
    """`setting` is shell code that goes before each rank's sprun."""
    shell = ["sh", "-c", f'{setting} exec "$@"', "sh"]
    command = [*own_mpirun(ranks), *shell, BIN / "sprun", *words]
    return run("sp-emulate", *command, **options)


def test_gpus_that_a_control_group_hides_are_explained(work, model):
    plan = work.compile(model, mesh="dp=2", **JOB)
    words = ["eval", plan, "--data", work.data(RECORDS)]
    alone = "CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK"
    run_ranks(2, alone, *words)
    hidden = run_ranks(2, f"{alone} SP_EMULATE_CGROUPS=1", *words, status=2)
    assert "'invalid device ordinal'. This rank sees only its own" in hidden.stderr
    assert "--gpus-per-node" in hidden.stderr


def test_too_few_cores_get_one_warning(work, model):
    plan = work.compile(model, mesh="dp=2", **JOB)
    words = ["eval", plan, "--data", work.data(RECORDS)]
    core = min(os.sched_getaffinity(0))
    result = run_ranks(2, f"taskset -pc {core} $$ >/dev/null;", *words)
    assert result.stderr.count("has 1 CPU core, and needs 3") == 1


def test_the_self_test_measures_memory_and_writes_a_device_file(work, model):
    plan, one = (work.compile(model, mesh=mesh, **JOB) for mesh in ("sp=4", "dp=1"))
    two_nodes = "NCCL_HOSTID=node$((OMPI_COMM_WORLD_RANK / 2))"
    said = run_ranks(4, two_nodes, "selftest", plan, "--reference", one).stdout
    verdict, memory, text = said.splitlines()
    assert verdict.startswith("passed: 4 ranks and one rank agree")
    assert memory.endswith(
        "the driver takes 520.00 MiB (reserved: 1.00 GiB), "
        "and NCCL 1.02 GiB (reserved: 1.84 GiB)"
    )
    kinds = {"all_to_all", "all_gather", "reduce_scatter", "all_reduce"}
    assert json.loads(text)["rates"].keys() == {*kinds, "node", "network"}
    assert json.loads(text)["memory"] == "81920MiB"
    device = work.path("device.json")
    device.write_text(text)
    work.compile(model, dtype="bf16", mesh="sp=4", device=device)


def log_calls(work, plan, **options):
    log = work.path("calls.txt")
    work.train(plan, RECORDS, gpu={}, env={"SP_EMULATE_LOG": str(log)}, **options)
    return log.read_text()


def test_kernels_beside_a_collective_leave_it_room(work):
    """The emulated GPU has 4 multiprocessors."""
    model = make_llama(work.path("model"), head_dim=8, num_hidden_layers=2)
    slow_links = work.path("device.json")
    slow_links.write_text('{"target": "sm_90", "rates": {"node": 1e6}}')
    job = {"dtype": "bf16", "device": slow_links}
    alone = log_calls(work, work.compile(model, **job))
    beside = log_calls(work, work.compile(model, mesh="dp=2", zero=3, **job))
    for pattern in (r"cublasLtMatmul on (\d)", r"hopperForward.* on (\d)"):
        assert "3" not in re.findall(pattern, alone)
        assert {"3", "4"} <= set(re.findall(pattern, beside))


def test_pinned_memory_is_near_the_gpu(work, model):
    policies = re.findall(
        r"cudaHostAlloc with policy (\S+)", log_calls(work, work.compile(model, **JOB))
    )
    if "unknown" in policies:
        pytest.skip("this host allows no NUMA policy")
    assert set(policies) == {"preferred"}
