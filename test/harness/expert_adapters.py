"""Adapters on experts, and what PEFT gives for them.

spcc has the layout of PEFT 0.19 and later. For a matrix that is stored as [out, in],
PEFT 0.18 has the same numbers with A and B in each other's places.
"""

import json
import shutil

import peft
from safetensors.torch import load_file, save_file

from harness import adapters, families
from harness.experts import EXPERTS
from harness.programs import Training


def swap_factors(tensors):
    """From either layout to the other."""
    swapped = dict(tensors)
    for name in (x for x in tensors if ".experts." in x and "lora_A" in x):
        other = name.replace("lora_A", "lora_B")
        a = tensors[name].unflatten(0, (EXPERTS, -1))
        b = tensors[other].unflatten(1, (-1, EXPERTS))
        swapped[name] = b.permute(2, 1, 0).flatten(0, 1).contiguous()
        swapped[other] = a.permute(2, 1, 0).flatten(1, 2).contiguous()
    return swapped


def needs_swap(base):
    family = json.loads((base / "config.json").read_text())["model_type"]
    return peft.__version__.startswith("0.18.") and family != "gpt_oss"


def copy_for_peft(work, folder, file, base):
    copy = shutil.copytree(folder, work.path("for-peft"))
    if needs_swap(base):
        save_file(swap_factors(load_file(folder / file)), copy / file)
    return copy


def load_adapter(work, adapter, base, task="lm"):
    copy = copy_for_peft(work, adapter, adapters.WEIGHTS, base)
    return adapters.load_adapter(copy, base, task)


def check(work, base, task="lm", dtype="f32", gpu=None, **options):
    """Returns the plan, and the adapter that its step started from."""
    records = families.make_data(task)
    plan = work.compile(base, seq_len=64, task=task, dtype=dtype, **options)
    adapter = adapters.randomise(work.train(plan, records[-1:], lr=0, gpu=gpu).out)
    out = work.train(plan, records, weights=adapter, global_batch=4, gpu=gpu).out
    step = Training(copy_for_peft(work, out, "gradients.safetensors", base), "")
    model, frozen = (load_adapter(work, adapter, base, task) for _ in range(2))
    families.assert_step_matches(step, model, task, records, dtype, frozen)
    return plan, adapter
