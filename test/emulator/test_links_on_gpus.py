"""The network stream, gradients in bf16 and the copy engines, on emulated GPUs."""

import json
import re

import pytest
from safetensors.torch import load_file

from harness import families, reference
from harness.models import make_llama, make_records
from harness.programs import BIN, own_mpirun, refused, run
from harness.serving import start

RECORDS = make_records([20, 9, 27, 14, 30, 22])
JOB = {"dtype": "bf16", "target": "sm_80"}
# Each gradient is summed within a node, and then between nodes.
HYBRID = {"mesh": "dp=4", "zero_within_node": True, "devices_per_node": 2}
HYBRID |= {"overlap": 1, **JOB}
OLD_NCCL = {"SP_EMULATE_NCCL_VERSION": "22203"}
NCCL_2_30 = {"SP_EMULATE_NCCL_VERSION": "23003"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return make_llama(folder, head_dim=8, num_hidden_layers=1)


def test_two_streams_with_bf16_gradients_and_a_kept_layer(work, model):
    job = {"zero": 3, "keep_gathered": 1, "send_gradients": "bf16", **HYBRID}
    families.check(work, model, gpu={}, global_batch=8, **job)


def test_without_nccls_launch_order_the_streams_take_turns(work, model):
    """The emulator faults at two collectives that nothing orders."""
    plan = work.compile(model, zero=1, **HYBRID)
    ordered, *others = (
        work.train(plan, RECORDS, gpu={}, env=env, global_batch=8).gradients
        for env in ({}, OLD_NCCL, {"NCCL_LAUNCH_ORDER_IMPLICIT": "0"})
    )
    for gradients in others:
        reference.assert_same_tensors(gradients, ordered)


def test_a_step_of_two_calls_keeps_the_order_of_its_sums(work, model):
    plan = work.compile(model, zero=1, send_gradients="bf16", **HYBRID)
    gradients, expected = work.path("gradients"), reference.load(model)
    with start(plan, gpu={}, save_grads=gradients) as engine:
        engine.forward_backward(RECORDS[:2])
        engine.forward_backward(RECORDS[2:])
        engine.optim_step()
    reference.backward(expected, RECORDS)
    reference.assert_tensors_close(
        load_file(gradients),
        {name: weight.grad for name, weight in expected.named_parameters()},
        reference.TOLERANCE["bf16"],
    )


@pytest.mark.long
def test_a_rank_that_stalls_between_nodes_ends_the_job(work, model):
    plan = work.compile(model, mesh="dp=2,tp=2", zero=2, devices_per_node=2, **JOB)
    env = {"SP_EMULATE_STALL": "ncclReduceScatter:3"}
    options = {"data": work.data(RECORDS), "out": work.path("out"), "timeout": 5}
    result = run("sprun", "train", plan, gpu={}, env=env, status=1, **options)
    assert "(--timeout)" in result.stderr


def test_the_copy_engines_change_no_bit_and_leave_the_multiprocessors(work, model):
    """The emulated GPU has 4 multiprocessors, and a marked GEMM takes 3."""
    slow_links = work.path("device.json")
    slow_links.write_text('{"target": "sm_80", "rates": {"node": 1e6}}')
    job = {"mesh": "sp=2", "zero": 3, "device": slow_links, "overlap": 1}
    plan = work.compile(model, dtype="bf16", **job)

    def train(**options):
        log = work.path("calls.txt")
        env = {"SP_EMULATE_LOG": str(log)}
        training = work.train(plan, RECORDS[:2], gpu={}, env=env, **options)
        return training.gradients, log.read_text()

    (expected, without), (found, calls) = train(), train(copy_engines=True)
    reference.assert_same_tensors(found, expected)
    assert "copy engines" not in without
    for call in ("ncclAllGather", "ncclAlltoAll"):
        assert calls.count(f"{call} on the copy engines") > 4
    # Each rank's first collective makes the driver prepare NCCL's kernels.
    assert calls.count("ncclAllGather on multiprocessors") == 2
    assert "ncclSend" not in calls
    assert 0 < calls.count("Matmul on 3") < without.count("Matmul on 3")


def test_the_self_test_times_the_copy_engines_of_each_node(work, model):
    one = work.compile(model, **JOB)
    plan = work.compile(model, mesh="dp=2,sp=2", zero=1, devices_per_node=2, **JOB)
    two_nodes = 'NCCL_HOSTID=node$((OMPI_COMM_WORLD_RANK / 2)) exec "$@"'
    ranks = [*own_mpirun(4), "sh", "-c", two_nodes, "sh", BIN / "sprun"]
    words = ["selftest", plan, "--reference", one, "--copy-engines"]
    verdict, _, *timings, device = run("sp-emulate", *ranks, *words).stdout.splitlines()
    assert verdict.startswith("passed: 4 ranks and one rank agree")
    pattern = r"(\w+): a GPU sends (\S+) GB/s on the copy engines, and \S+ GB/s without"
    rates = dict(re.match(pattern, line).groups() for line in timings)
    assert rates.keys() == {"all_gather", "all_to_all"}
    for kind, rate in rates.items():
        written = json.loads(device)["rates"][kind]
        assert written == pytest.approx(1e9 * float(rate), rel=0.01)


def test_copy_engines_that_cannot_be_used_are_refused(work, model):
    options = {"data": work.data(RECORDS), "copy_engines": True}
    assert "is for GPUs" in refused("sprun", "eval", work.compile(model), **options)
    plan = work.compile(model, mesh="sp=2", **JOB)
    for env, said in [
        (OLD_NCCL, "needs NCCL 2.28 or newer, and this sprun has loaded 2.22"),
        ({"NCCL_CTA_POLICY": "1"}, "NCCL would ignore --copy-engines"),
        ({"NCCL_WIN_ENABLE": "0"}, "NCCL_WIN_ENABLE at 0, NCCL would ignore"),
        (NCCL_2_30, "can hang in NCCL 2.30.3 on a group of two ranks"),
        (
            NCCL_2_30 | {"NCCL_NVLS_ENABLE": "0", "NCCL_P2P_DISABLE": "1"},
            "NCCL cannot map the memory",
        ),
    ]:
        result = run("sprun", "eval", plan, gpu={}, env=env, status=2, **options)
        assert said in result.stderr
    alone = run("sprun", "eval", work.compile(model, **JOB), gpu={}, **options)
    assert "--copy-engines has no effect on this plan" in alone.stderr
