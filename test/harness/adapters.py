"""LoRA adapters, and what PEFT gives for them."""

import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file

from harness import families

WEIGHTS = "adapter_model.safetensors"


def load_adapter(adapter, base, task, prepare=None):
    model = families.load(base, task)
    if prepare:
        prepare(model)
    model = PeftModel.from_pretrained(model, adapter, is_trainable=True).eval()
    if model.peft_config["default"].ensure_weight_tying:
        # PEFT ties only a module that modules_to_save leaves out.
        table, head = model.get_input_embeddings(), model.get_output_embeddings()
        assert head.weight.equal(table.weight)
        head.modules_to_save.default.weight = table.weight
    return model


def randomise(adapter):
    """B starts at zero, which would leave A with no gradient."""
    torch.manual_seed(2)
    weights = load_file(adapter / WEIGHTS)
    for name, weight in weights.items():
        if "lora_B" in name:
            weight.normal_(0, 0.1)
    save_file(weights, adapter / WEIGHTS)
    return adapter


def check(work, base, task, dtype="f32", gpu=None, prepare=None, **options):
    """Returns the plan, and the adapter that its step started from.

    `prepare` changes the reference's base model.
    """
    records = families.make_data(task)
    plan = work.compile(base, seq_len=64, task=task, dtype=dtype, **options)
    adapter = randomise(work.train(plan, records[-1:], lr=0, gpu=gpu).out)
    training = work.train(plan, records, weights=adapter, global_batch=4, gpu=gpu)
    model, frozen = (load_adapter(adapter, base, task, prepare) for _ in range(2))
    families.assert_step_matches(training, model, task, records, dtype, frozen)
    return plan, adapter
