"""A job in transformers' words trains as its Trainer's optimizer and schedules do."""

import pytest
import torch
import yaml
from transformers import get_scheduler

from harness import families, preferences, reference
from harness.models import make_records
from harness.programs import read_lines, run

RECORDS = make_records([20, 9, 14], ignored=0.3)
STEPS = 8
WSD = {"num_decay_steps": 4, "min_lr_ratio": 0.2}


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("linear", {}),
        ("constant", {}),
        ("constant_with_warmup", {}),
        ("cosine_with_min_lr", {"min_lr_rate": 0.1}),
        ("warmup_stable_decay", {"num_decay_steps": 3}),
        ("warmup_stable_decay", WSD | {"decay_type": "1-sqrt"}),
        ("warmup_stable_decay", WSD | {"decay_type": "linear"}),
    ],
)
def test_rates_and_losses(work, llama, kind, arguments):
    job = work.folder / "job.yaml"
    job.write_text(f"""
model_name_or_path: {llama}
data: {work.data(RECORDS).name}
output_dir: tuned
max_length: 64
bf16: false
learning_rate: 3e-3
lr_scheduler_type: {kind}
lr_scheduler_kwargs: {yaml.safe_dump(arguments, default_flow_style=True)}
warmup_steps: 0.25
max_steps: {STEPS}
num_train_epochs: 1
adam_beta1: 0.8
adam_beta2: 0.95
adam_epsilon: 1e-5
weight_decay: 0.1
max_grad_norm: 0.5
""")
    run("spcc", config=job, train=True)
    model = reference.load(llama)
    optimizer = reference.make_adamw(model, 3e-3, 0.1, betas=(0.8, 0.95), eps=1e-5)
    schedule = get_scheduler(kind, optimizer, 2, STEPS, arguments)
    steps = read_lines(work.folder / "tuned/metrics.jsonl")
    assert len(steps) == STEPS
    for step in steps:
        assert step["lr"] == pytest.approx(schedule.get_last_lr()[0], rel=1e-6)
        assert step["loss"] == pytest.approx(
            reference.backward(model, RECORDS), rel=1e-4
        )
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()


@pytest.mark.parametrize("mesh", ["dp=1", "sp=2,tp=2"])
def test_token_accuracy(work, llama, mesh):
    plan = work.compile(llama, seq_len=64, mesh=mesh, loss_tile=8)
    tuned = work.train(plan, RECORDS, steps=3, lr=1e-2).out
    model, correct = reference.load(tuned), 0
    for record in RECORDS:
        logits = model(torch.tensor([record["input_ids"]])).logits[0, :-1]
        correct += int((logits.argmax(1) == reference.next_labels(record)).sum())
    accuracy = pytest.approx(correct / reference.count_labels(RECORDS))
    assert 0 < correct < reference.count_labels(RECORDS)
    assert work.evaluate(plan, RECORDS, weights=tuned)[0]["token_accuracy"] == accuracy
    assert (
        work.train(plan, RECORDS, weights=tuned).metrics[0]["token_accuracy"]
        == accuracy
    )


def test_the_accuracy_of_classes(work):
    folder = families.make_model(work.path("model"), "bert", "classify")
    records, model = families.make_data("classify"), families.load(folder, "classify")
    for index, record in enumerate(records):
        record.pop("token_type_ids", None)
        likeliest = int(model(torch.tensor([record["input_ids"]])).logits.argmax())
        record["label"] = likeliest if index < 4 else (likeliest + 1) % 3
    plan = work.compile(folder, seq_len=64, task="classify", mesh="tp=2")
    assert work.evaluate(plan, records)[0]["accuracy"] == pytest.approx(4 / 6)


def test_chosen_and_rejected_rewards(work):
    folder = families.make_model(work.path("model"), "llama", "reward")
    groups, model = families.make_data("reward"), families.load(folder, "reward")
    pairs = torch.cat(
        [
            torch.combinations(torch.stack(preferences.score_answers(model, g)))
            for g in groups
        ]
    )
    plan = work.compile(folder, seq_len=64, task="reward", mesh="dp=2,sp=2")
    step = work.train(plan, groups, global_batch=4).metrics[0]
    assert [step["chosen_reward"], step["rejected_reward"]] == pytest.approx(
        pairs.mean(0).tolist(), abs=1e-5
    )
