"""From sprun measure, through a device file, to a plan."""

from harness.programs import run
from harness.savings import LLAMA_8B, report_on
from harness.tuning import FUSED, count_launches, measure_winners, write_device

QWEN_1_5B = {
    "model_type": "qwen2",
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "vocab_size": 151936,
    "tie_word_embeddings": True,
}


def test_measured_keys_choose_the_launches_that_were_timed(work, llama):
    """Overlap halves the GEMMs, and the keys are those of the halves."""
    job = {"seq_len": 64, "dtype": "f32", "mesh": "tp=2", "overlap": 2}
    # Recomputation would leave launches of SwiGLU that have no GEMM.
    job["recompute"] = "none"
    winners = measure_winners(work.compile(llama, **job))
    assert set(winners) == {
        "matmul_swiglu m=32 n=36 k=40 f32",
        "matmul_swiglu m=32 n=36 k=40 f32 only_y",
        "matmul_swiglu_grad m=32 n=36 k=40 f32",
    }
    # Which one wins depends on the machine, so here the fused ones all do.
    device = write_device(work, "cpu", dict.fromkeys(winners, 1))
    launches = count_launches(llama, device=device, **job)
    assert launches["matmul_swiglu_grad"] == 2 * 2
    assert not launches["swiglu"] and not launches["swiglu_grad"]

    tuned = work.path("tuned.plan")
    assert run("spcc", llama, "-o", tuned, device=device, **job).stderr == ""
    assert measure_winners(tuned).keys() == winners.keys()


def test_winners_that_all_are_the_default_change_nothing(work, llama):
    device = write_device(work, "cpu", dict.fromkeys([*FUSED, "matmul"], 0))
    launches = count_launches(llama, seq_len=64, device=device)
    assert launches == count_launches(llama, seq_len=64)


def test_winners_that_a_plan_cannot_use_are_named(work, llama):
    def warn(device, **options):
        plan = work.path("job.plan")
        job = {"seq_len": 64, "device": device, **options}
        return run("spcc", llama, "-o", plan, **job).stderr

    other = "matmul m=1 n=2 k=3 NT bf16"
    said = warn(write_device(work, "cpu", {other: 1, **FUSED}))
    assert f"no launch for 1 of its 3 winners, such as '{other}'" in said
    # An adapter's term comes between the GEMM and SwiGLU.
    said = warn(write_device(work, "cpu", FUSED), lora_rank=2)
    assert "no launch for 2 of its 2 winners" in said


def test_winners_are_for_one_target(work):
    device = write_device(work, "sm_90", FUSED)
    config = work.path("model.json")
    config.write_text('{"model_type": "llama", "num_hidden_layers": 1}')
    job = {"seq_len": 64, "device": device, "target": "sm_80"}
    assert not count_launches(config, **job)["matmul_swiglu"]
    said = run("spcc", config, "-o", work.path("job.plan"), **job).stderr
    assert "winners are for sm_90, so a plan for sm_80 uses none" in said


def test_the_search_finds_a_mesh_that_only_its_winners_make_fastest(work):
    """They are for tp's chunks, which a plan without overlap does not have."""
    keys = {**LLAMA_8B, "num_hidden_layers": 2}
    shape = "m=4096 n=1792 k=4096 bf16"
    winners = {f"{kernel} {shape}": 1 for kernel in FUSED}
    slow = {"swiglu": 1e11, "swiglu_grad": 1e11}
    device = write_device(work, "sm_90", winners, rates=slow)
    job = {"seq_len": 8192, "global_batch": 512, "device": device}
    found = report_on(work, keys, mesh="auto", devices=8, **job)
    assert found["mesh"]["tp"] == 8


def test_traffic_is_half_the_launches_and_four_fifths_the_bytes_of_3b88ada(work):
    """That release's plan for this job has 1,492 launches, which move 152 GB."""
    device = write_device(work, "sm_90", FUSED, like="h100")
    job = {"seq_len": 1024, "micro_batch": 16}
    untuned = report_on(work, QWEN_1_5B, device="h100", **job)["traffic"]
    assert untuned["launches"] <= 1492 / 2
    fused = report_on(work, QWEN_1_5B, device=device, **job)["traffic"]
    assert fused["bytes"] <= 0.8 * 152e9
