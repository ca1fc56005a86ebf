"""A small model of each family, and what transformers gives for each task."""

import copy
import json
import random

import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy

from harness import preferences, reference
from harness.models import TINY, make_records, save_randomised

SHARED = {**TINY, "hidden_size": 32, "num_attention_heads": 4, "head_dim": 8}
SLIDING = ["sliding_attention", "full_attention"]
ENCODER = {
    "vocab_size": 67,
    "hidden_size": 32,
    "intermediate_size": 72,
    "num_attention_heads": 4,
}
BERT = {
    **ENCODER,
    "num_hidden_layers": 2,
    "max_position_embeddings": 48,
    "type_vocab_size": 3,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
ENCODERS = {
    "bert": BERT,
    "roberta": BERT,
    "xlm-roberta": {**BERT, "pad_token_id": 3},
    "modernbert": {
        **ENCODER,
        "num_hidden_layers": 3,
        "global_attn_every_n_layers": 2,
        "local_attention": 10,
        "classifier_pooling": "mean",
        **{f"{name}_token_id": 5 for name in ("pad", "bos", "eos", "cls", "sep")},
    },
}
CONFIGS = {
    "llama": SHARED,
    "mistral": {**SHARED, "sliding_window": 7},
    "ministral": {**SHARED, "sliding_window": 7, "layer_types": SLIDING},
    "qwen2": {
        **{key: value for key, value in SHARED.items() if key != "head_dim"},
        "use_sliding_window": True,
        "sliding_window": 9,
        "max_window_layers": 1,
        # A key's bias has a gradient only in so far as RoPE turns it.
        "rope_theta": 30.0,
        "tie_word_embeddings": True,
    },
    "qwen3": {**SHARED, "head_dim": 16},
    "gpt2": {
        "vocab_size": 67,
        "n_embd": 32,
        "n_inner": 72,
        "n_head": 4,
        "n_layer": 2,
        "n_positions": 48,
        "bos_token_id": 1,
        "eos_token_id": 1,
        **dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0.0),
    },
    **ENCODERS,
}
DECODERS = [family for family in CONFIGS if family not in ENCODERS]
CASES = [
    *((family, task) for family in DECODERS for task in ("lm", "reward", "dpo")),
    *((family, task) for family in ENCODERS for task in ("mlm", "classify")),
]
CLASSES = {
    "lm": transformers.AutoModelForCausalLM,
    "dpo": transformers.AutoModelForCausalLM,
    "reward": transformers.AutoModelForSequenceClassification,
    "mlm": transformers.AutoModelForMaskedLM,
    "classify": transformers.AutoModelForSequenceClassification,
}
# The part of a multimodal model that is trained.
TEXT_MODULES = ("model.language_model.", "lm_head.", "score.")
LABELS = {"reward": {"num_labels": 1}, "classify": {"num_labels": 3}}


def choose_class(task, is_wrapper):
    if is_wrapper and task in ("lm", "dpo"):
        return transformers.AutoModelForImageTextToText
    return CLASSES[task]


def make_config(family, task="lm", **overrides):
    keys = {**CONFIGS[family], **LABELS.get(task, {}), **overrides}
    return transformers.AutoConfig.for_model(family, **keys)


def make_model(folder, family, task="lm", **overrides):
    torch.manual_seed(0)
    config = make_config(family, task, **overrides)
    return save_randomised(CLASSES[task].from_config(config), folder)


def edit_config(folder, drop=(), **keys):
    path = folder / "config.json"
    config = {**json.loads(path.read_text()), **keys}
    path.write_text(json.dumps({k: v for k, v in config.items() if k not in drop}))
    return folder


def load(folder, task="lm", **options):
    """Insists that the folder has just the tensors that the model has."""
    config = json.loads((folder / "config.json").read_text())
    is_wrapper = "vision_config" in config
    text = config.get("text_config", config)
    if "num_experts_per_tok" in text or text.get("enable_moe_block"):
        options["experts_implementation"] = "eager"  # it takes any widths
    if config["model_type"] == "gemma2":
        options["attn_implementation"] = "eager"  # the default leaves out the soft cap
    model, report = choose_class(task, is_wrapper).from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    assert not any(report.values()), report
    for name, weight in model.named_parameters() if is_wrapper else []:
        weight.requires_grad_(name.startswith(TEXT_MODULES))
    return model


def make_data(task, lengths=(40, 23, 17, 6, 2, 31)):
    """Fits in four rows of 64."""
    if task in ("reward", "dpo"):
        return preferences.make_groups(
            [(20, 12, 15), (1, 3, 9), (4, 5, 10, 11), (2, 2, 1)]
        )
    records = make_records(lengths, ignored=0.3)
    generator = random.Random(1)
    for index, record in enumerate(records if task != "lm" else []):
        ids = record["input_ids"]
        if index % 3 != 1:
            record["token_type_ids"] = generator.choices(range(3), k=len(ids))
        record["labels"] = [
            generator.choice([-100, generator.randrange(67)]) for _ in ids
        ]
        if task == "classify":
            # Balanced classes would cancel in the gradient of the head's bias.
            record["label"] = min(index, 2)
            del record["labels"]
    return records


def encoder_loss(model, record):
    """Summed over the record's labels, with their count."""
    keys = record.keys() & {"input_ids", "token_type_ids"}
    logits = model(**{key: torch.tensor([record[key]]) for key in keys}).logits
    labels = torch.tensor(record["labels"] if "labels" in record else [record["label"]])
    loss = cross_entropy(logits.flatten(0, -2), labels, reduction="sum")
    return loss, int((labels != -100).sum())


def compute_loss(model, task, records, frozen=None):
    """DPO's reference is `frozen`, or else the model as it is."""
    if task == "lm":
        total = sum(reference.summed_loss(model, record) for record in records)
        return total / reference.count_labels(records)
    if task == "reward":
        return preferences.rank(preferences.score_answers(model, g) for g in records)[0]
    if task == "dpo":
        frozen = frozen or copy.deepcopy(model)
        rewards = (preferences.dpo_rewards(model, frozen, g, 0.1) for g in records)
        return preferences.rank(rewards)[0]
    losses, counts = zip(*(encoder_loss(model, r) for r in records), strict=True)
    return sum(losses) / sum(counts)


def assert_step_matches(training, model, task, records, dtype="f32", frozen=None):
    model.zero_grad()
    loss = compute_loss(model, task, records, frozen)
    loss.backward()
    gradients = {
        name: torch.zeros_like(weight) if weight.grad is None else weight.grad
        for name, weight in model.named_parameters()
        if weight.requires_grad
    }
    norm = torch.nn.utils.get_total_norm(gradients.values()).item()
    first, tolerance = training.metrics[0], reference.TOLERANCE[dtype]
    assert first["loss"] == pytest.approx(loss.item(), rel=tolerance)
    assert first["grad_norm"] == pytest.approx(norm, rel=tolerance)
    reference.assert_tensors_close(training.gradients, gradients, tolerance)


def check(
    work,
    folder,
    task="lm",
    records=None,
    dtype="f32",
    gpu=None,
    global_batch=4,
    **options,
):
    """Compiles with `options`, takes a step, and compares it with transformers'."""
    records = records or make_data(task)
    options = {"seq_len": 64, "mesh": "sp=2,tp=2", **options}
    plan = work.compile(folder, task=task, dtype=dtype, **options)
    training = work.train(plan, records, global_batch=global_batch, lr=0, gpu=gpu)
    assert len(training.metrics) == 1
    assert_step_matches(training, load(folder, task), task, records, dtype)
    return training
