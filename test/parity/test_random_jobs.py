"""A random small model, on a random mesh with random options, equals one rank.

SPCC_TEST_SEEDS=500 tries more of them.
"""

import os
import random

import pytest

from harness import reference
from harness.families import CASES, make_data, make_model

SEEDS = range(int(os.environ.get("SPCC_TEST_SEEDS", 16)))


def draw_config(draw, family, tp):
    kv_heads, size = tp * draw.randint(1, 2), draw.choice([4, 6, 8, 16])
    heads = kv_heads * draw.randint(1, 3)
    layers, inner = draw.randint(1, 3), tp * draw.randint(5, 30)
    config = {"vocab_size": draw.randint(67, 140)}
    if family == "gpt2":
        sizes = {"n_embd": heads * size, "n_head": heads, "n_inner": inner}
        dropout = {"resid_pdrop": draw.choice([0.0, 0.2])}
        return {**config, **sizes, **dropout, "n_layer": layers}
    config |= {
        "hidden_size": heads * size,
        "intermediate_size": inner,
        "num_attention_heads": heads,
    }
    if family == "bert":
        return {**config, "attention_probs_dropout_prob": draw.choice([0.0, 0.2])}
    if family not in ("qwen2", "ministral"):
        config["num_hidden_layers"] = layers
    return {
        **config,
        "num_key_value_heads": draw.choice([kv_heads, heads]),
        "head_dim": size,
        "tie_word_embeddings": draw.random() < 0.5,
    }


def draw_savings(draw):
    options = {
        "zero": draw.randint(0, 3),
        "recompute": draw.choice(["none", "cheap", "layer"]),
        "mlp_tile": draw.choice([0, 7, 16]),
        "loss_tile": draw.choice([5, 32, 1024]),
        "overlap": draw.choice([0, 1, 2, 4, 5]),
    }
    if options["recompute"] == "layer":
        options["keep_attention"] = draw.randint(0, 1)
        options |= draw.choice([{}, {"offload": True}])
    return options


@pytest.mark.parametrize("seed", SEEDS)
def test_it_equals_one_rank(work, seed):
    draw = random.Random(seed)
    family, task = draw.choice(CASES)
    dp, sp, tp = draw.choice(
        [
            (dp, sp, tp)
            for dp in (1, 2, 3)
            for sp in (1, 2, 3, 4)
            for tp in (1, 2, 3)
            if 1 < dp * sp * tp <= 6
        ]
    )
    config, rows = draw_config(draw, family, tp), draw.choice([1, 1, 2, 3, 5])
    model = make_model(work.path("model"), family, task, **config)
    records = make_data(task, [draw.randint(2, 48) for _ in range(draw.randint(1, 12))])
    both = {"task": task, "seq_len": 12 * draw.randint(4, 6)}
    both |= draw.choice([{}, {}, {"lora_rank": 3}])
    sharded = {"mesh": f"dp={dp},sp={sp},tp={tp}", **draw_savings(draw)}
    training = {
        "global_batch": dp * rows * draw.randint(1, 2),
        "steps": 3,
        "lr": 1e-3,
        "clip": draw.choice([0, 0.1]),
        "weight_decay": draw.choice([0, 0.1]),
        "seed": seed,
    }
    sharded["devices_per_node"] = draw.choice([1, 2, 8])
    if sharded["zero"] == 3:
        sharded["keep_gathered"] = draw.randint(0, 4)
    print(family, config, both, sharded, rows, training)

    expected = work.train(work.compile(model, **both), records, **training)
    plan = work.compile(model, micro_batch=rows, **both, **sharded)
    actual = work.train(plan, records, **training)
    tolerance = reference.TOLERANCE["f32"]
    reference.assert_tensors_close(actual.gradients, expected.gradients, tolerance)
    for key in ("loss", "grad_norm", "tokens", "labels"):
        wanted = pytest.approx([line[key] for line in expected.metrics], rel=tolerance)
        assert [line[key] for line in actual.metrics] == wanted
