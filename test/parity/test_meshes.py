"""Every mesh gives transformers' loss, gradients and AdamW steps."""

import re

import pytest
import torch

from harness import reference
from harness.models import make_llama, make_records
from harness.programs import refused

MESHES = [
    "dp=1",
    "sp=4",
    "tp=4",
    "sp=4,tp=2",
    pytest.param("dp=2,sp=2,tp=2", marks=pytest.mark.quick),
]
DTYPES = ["f32", "bf16"]
RAGGED = make_records([32, 21, 11, 17, 9, 5, 1, 30, 2, 13], ignored=0.3)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mesh", MESHES)
def test_loss_and_every_gradient(work, llama, mesh, dtype):
    plan = work.compile(llama, mesh=mesh, dtype=dtype)
    training = work.train(plan, RAGGED, global_batch=6)
    reference.assert_first_step_matches(training, llama, RAGGED, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mesh", MESHES)
def test_three_adamw_steps(work, llama, mesh, dtype):
    lr, decay, clip = 1e-2, 0.1, 0.25
    training = work.train(
        work.compile(llama, mesh=mesh, dtype=dtype),
        RAGGED,
        global_batch=6,
        steps=3,
        lr=lr,
        schedule="constant",
        weight_decay=decay,
        clip=clip,
    )

    model = reference.load(llama)
    optimizer = reference.make_adamw(model, lr, decay)
    tolerance = reference.TOLERANCE[dtype]
    assert len(training.metrics) == 3
    for line in training.metrics:
        loss = reference.backward(model, RAGGED)
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), clip).item()
        optimizer.step()
        assert norm > clip
        assert line["loss"] == pytest.approx(loss, rel=tolerance)
        assert line["grad_norm"] == pytest.approx(norm, rel=tolerance)
    tuned = {name: weight.detach() for name, weight in model.named_parameters()}
    reference.assert_tensors_close(training.weights, tuned, tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mesh", MESHES)
def test_rows_of_many_tiles(work, llama, mesh, dtype):
    records = make_records([700, 333, 257, 129, 64, 63, 65, 200], ignored=0.5)
    plan = work.compile(llama, seq_len=712, mesh=mesh, dtype=dtype, loss_tile=100)
    training = work.train(plan, records, global_batch=4)
    reference.assert_first_step_matches(training, llama, records, dtype)


@pytest.mark.parametrize("mesh", ["sp=2", "tp=2", "dp=2,sp=2,tp=2", "sp=2,tp=4"])
def test_micro_batch_of_three(work, llama, mesh):
    plan = work.compile(llama, mesh=mesh, micro_batch=3)
    training = work.train(plan, RAGGED, global_batch=6)
    reference.assert_first_step_matches(training, llama, RAGGED)


@pytest.mark.parametrize(
    ("heads", "kv_heads", "mesh"),
    [
        (9, 3, "sp=3"),
        (9, 3, "sp=2"),
        (9, 3, "sp=2,tp=3"),
        (14, 2, "sp=4"),
        (14, 2, "sp=3,tp=2"),
        (28, 4, "sp=8"),
        (6, 3, "tp=2"),
        (6, 3, "sp=2,tp=2"),
        (2, 1, "sp=4"),
        (4, 4, "sp=2,tp=2"),
    ],
)
def test_heads_that_the_mesh_does_not_divide(work, heads, kv_heads, mesh):
    model = make_llama(
        work.path("model"),
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        hidden_size=heads * 5,
    )
    plan = work.compile(model, seq_len=48, mesh=mesh, micro_batch=2)
    training = work.train(plan, RAGGED, global_batch=4)
    reference.assert_first_step_matches(training, model, RAGGED)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("isa", ["avx2", "avx512"])
def test_older_instruction_sets(work, llama, isa, dtype):
    records = make_records([600, 90, 10])
    plan = work.compile(llama, seq_len=700, dtype=dtype)
    training = work.train(plan, records, env={"SPRUN_CPU_ISA": isa})
    reference.assert_first_step_matches(training, llama, records, dtype)


@pytest.mark.parametrize("isa", [None, "avx2"])
def test_the_path_for_amx_on_any_cpu(work, llama, isa):
    records = make_records([600, 90, 10])
    plan = work.compile(llama, seq_len=700, dtype="bf16")
    env = {"SPRUN_CPU_AMX": "1", "SPRUN_CPU_ISA": isa, "ONEDNN_VERBOSE": "profile_exec"}
    training = work.train(plan, records, env=env)
    reference.assert_first_step_matches(training, llama, records, "bf16")
    # oneDNN has logged attention's products on a run of 512 keys and 64 queries.
    assert re.search(r"matmul.*,512x\d+:\d+x64,", training.stdout)
    assert re.search(r"matmul.*post-ops:sum.*x512:512x64,", training.stdout)


def test_a_wrong_choice_of_amx_is_refused(work, llama):
    job = {"data": work.data(RAGGED), "out": work.path("out")}
    plan, env = work.compile(llama, seq_len=48), {"SPRUN_CPU_AMX": "yes"}
    message = refused("sprun", "train", plan, env=env, **job)
    assert "SPRUN_CPU_AMX must be 0 or 1, not 'yes'" in message


@pytest.mark.parametrize("mesh", ["dp=1", "sp=2,tp=2"])
def test_a_run_repeats_to_the_bit(work, llama, mesh):
    records = make_records([300, 150, 70, 280])
    plan = work.compile(llama, seq_len=320, mesh=mesh, dtype="bf16")
    first, second = (
        work.train(plan, records, steps=3, lr=1e-2, threads=3) for _ in range(2)
    )
    reference.assert_tensors_close(first.weights, second.weights, tolerance=0)


def test_data_order_and_random_weights_ignore_the_mesh(work, llama):
    records = make_records(range(3, 33), ignored=0.2)
    one, many = (
        work.train(
            work.compile(llama, mesh=mesh),
            records,
            init="random",
            seed=5,
            epochs=2,
            global_batch=6,
            lr=1e-3,
        ).metrics
        for mesh in ["dp=1", "dp=3,sp=2,tp=2"]
    )
    assert [line["tokens"] for line in one] == [line["tokens"] for line in many]
    assert [line["loss"] for line in many] == pytest.approx(
        [line["loss"] for line in one], rel=1e-5
    )
    assert sum(line["tokens"] for line in one) == 2 * sum(range(3, 33))
