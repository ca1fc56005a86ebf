"""The bundle's verdicts on made-up timings, and the peer's ways of saving memory."""

import argparse
from dataclasses import asdict

import pytest
import torch
from bench import gpu_peer, gpu_steps
from bench.attention import explain_omission
from bench.masks import list_cases

from gpu import aims
from harness.models import make_llama, make_records
from harness.programs import write_lines


def side(forward=None, backward=None, status="passed"):
    rates = {"forward_tflops": forward, "backward_tflops": backward}
    return {"status": status, **{key: x for key, x in rates.items() if x}}


def case(family, pairs_per_tile, sides):
    shape = {"rows": 1, "length": 8192, "heads": 1, "kv_heads": 1, "head_size": 128}
    work = {"visible_pairs": 10 * pairs_per_tile, "kept_tiles": 10}
    return {"family": family, **shape, **work, "sides": sides}


def judge(cases=(), jobs=None, gpu="NVIDIA H100 80GB HBM3"):
    parts = {
        "machine": {"results": {"gpu": {"name": gpu}}},
        "attention": {"results": {"cases": list(cases)}},
        "steps": {"results": {"jobs": jobs or {}}},
    }
    return aims.judge({"emulated": False, "small": False, "parts": parts})


def find(verdicts, words):
    (aim,) = (aim for aim in verdicts if words in aim["name"])
    return aim["measured"], aim["holds"]


def test_attention_is_judged_by_its_best_sound_algorithm_in_its_worst_case():
    def ampere(rate):
        return {"sm_80": side(1, 200), "sm_80#1": side(None, rate)}

    flash = {"flash": side(350, 300)}
    hopper = {"sm_90": side(600, 550), "sm_90#1": side(690)}
    broken = {"sm_90": side(200, 250), "sm_90#1": side(900, status="failed")}
    verdicts = judge(
        [
            case("unmasked", 100, {"sm_90": side(600, 550)} | ampere(330) | flash),
            case("causal", 100, hopper | ampere(270) | flash),
            case("sliding_window", 50, broken),
        ]
    )
    assert find(verdicts, "TFLOP/s, forward") == (690, True)
    assert find(verdicts, "TFLOP/s, backward") == (550, False)
    assert find(verdicts, "FlashAttention-2") == (0.9, False)
    assert find(verdicts, "sliding_window") == (pytest.approx(1.5), False)
    assert find(verdicts, "prefix_lm") == (None, None)


def test_a_brief_run_times_all_that_the_aims_need():
    args = argparse.Namespace(brief=True, targets=["sm_90", "sm_80"])
    cases = []
    for each in list_cases(small=False):
        names = [*args.targets, "flash", "flex"]
        timed = {x: side(1, 1) for x in names if not explain_omission(args, x, each)}
        cases.append(case(each.family, 1, timed) | asdict(each.shape))
        assert "flex" not in timed
    missing = [aim["name"] for aim in judge(cases) if aim["holds"] is None]
    assert all("step" in name for name in missing)


def test_a_step_is_judged_beside_the_faster_peer_and_only_with_all_peers():
    rates = {"sprun, bf16": 120, "sprun, fused": 130, "sprun, fp8": 150}
    sides = {
        name: {"status": "passed", "tokens_per_second": rate, "peak_bytes": 1}
        for name, rate in (rates | {"eager": 100, "compiled": 80}).items()
    }

    def judge_step(**options):
        job = {"has_experts": False, **gpu_steps.compare(sides, ["compiled", "eager"])}
        return judge(jobs={"rows": job}, **options)

    assert find(judge_step(), "bf16 step") == (1.3, True)
    assert find(judge_step(), "fp8 step") == (1.5, False)
    assert find(judge_step(gpu="NVIDIA A100"), "bf16 step") == (1.3, None)
    sides["eager"]["status"] = "failed"
    assert find(judge_step(), "bf16 step") == (None, None)


def test_a_peer_that_runs_out_of_memory_takes_the_same_step(tmp_path):
    model = make_llama(tmp_path / "model", num_hidden_layers=3)
    data = write_lines(tmp_path / "data.jsonl", make_records([20, 12] * 2))
    task = f"{model} --data {data} --rows 2 --lr 1e-2 --weight-decay 0"
    plain, frugal = (gpu_peer.Peer(gpu_peer.parse_task(task)) for _ in range(2))
    frugal.loss_tokens = 16
    first, calls = frugal.model.model.layers[0], []

    def run_out(gradient):
        if not first.gradient_checkpointing:
            raise torch.OutOfMemoryError

    frugal.model.model.embed_tokens.weight.register_hook(run_out)
    first.mlp.register_forward_pre_hook(lambda *unused: calls.append(1))
    gradients = []
    for peer in (plain, frugal):
        weight = peer.model.model.layers[2].mlp.up_proj.weight
        peer.optimizer.register_step_pre_hook(
            lambda *unused, weight=weight: gradients.append(weight.grad.clone())
        )
    assert frugal.take_step()[0] == pytest.approx(plain.take_step()[0], rel=1e-3)
    assert (gradients[1] - gradients[0]).norm() < 2e-2 * gradients[0].norm()
    assert frugal.savings == gpu_peer.Savings(micro_batches=2, checkpointed_layers=2)
    # Two attempts that failed, and then two micro-batches that each recompute.
    assert len(calls) == 2 + 2 * 2
