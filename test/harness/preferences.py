"""Preference records, and transformers running prompt and answer as one sequence."""

import random
from itertools import combinations

import pytest
import torch
from torch.nn.functional import logsigmoid
from transformers import AutoModelForSequenceClassification

from harness import reference
from harness.models import TINY


def make_groups(shapes, vocabulary=TINY["vocab_size"], seed=0):
    """Each shape is the lengths of a prompt and of its answers."""
    generator = random.Random(seed)
    groups = []
    for shape in shapes:
        prompt, *answers = (generator.choices(range(vocabulary), k=n) for n in shape)
        groups.append(make_group(prompt, *answers))
    return groups


def make_group(prompt, *answers):
    if len(answers) > 2:
        return {"prompt_ids": prompt, "ranked_ids": list(answers)}
    return {"prompt_ids": prompt, "chosen_ids": answers[0], "rejected_ids": answers[1]}


def answers_of(group):
    return group.get("ranked_ids") or [group["chosen_ids"], group["rejected_ids"]]


def load_scorer(folder):
    return AutoModelForSequenceClassification.from_pretrained(
        folder, dtype=torch.float32
    )


def add_score_head(source, folder):
    torch.manual_seed(1)
    model = AutoModelForSequenceClassification.from_pretrained(source, num_labels=1)
    torch.nn.init.normal_(model.score.weight, std=0.2)
    model.save_pretrained(folder)
    return folder


def score_answers(model, group):
    return [
        model(torch.tensor([group["prompt_ids"] + answer])).logits[0, 0]
        for answer in answers_of(group)
    ]


def dpo_rewards(policy, frozen, group, beta):
    def log_probability(model, answer):
        prompt = group["prompt_ids"]
        record = {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}
        return -reference.summed_loss(model, record)

    return [
        beta * (log_probability(policy, a) - log_probability(frozen, a).detach())
        for a in answers_of(group)
    ]


def rank(rewards):
    """The loss and the other metrics, from each group's rewards."""
    leads = torch.stack([a - b for own in rewards for a, b in combinations(own, 2)])
    loss = -logsigmoid(leads).mean()
    return loss, {
        "loss": loss.item(),
        "pairs": len(leads),
        "accuracy": (leads > 0).double().mean().item(),
        "margin": leads.mean().item(),
    }


class Reference:
    """A model, with the rewards that its task gives."""

    def __init__(self, task, folder, beta=0.1):
        if task == "reward":
            self.model = load_scorer(folder)
            self.rewards = lambda group: score_answers(self.model, group)
        else:
            self.model, frozen = reference.load(folder), reference.load(folder)
            self.rewards = lambda group: dpo_rewards(self.model, frozen, group, beta)

    def backward(self, groups):
        self.model.zero_grad()
        loss, metrics = rank(map(self.rewards, groups))
        loss.backward()
        return metrics

    def assert_first_step_matches(self, training, groups, dtype="f32"):
        expected, first = self.backward(groups), training.metrics[0]
        tolerance = reference.TOLERANCE[dtype]
        assert first["pairs"] == expected["pairs"]
        assert first["loss"] == pytest.approx(expected["loss"], rel=tolerance)
        assert first["margin"] == pytest.approx(expected["margin"], abs=tolerance)
        gradients = {name: x.grad for name, x in self.model.named_parameters()}
        reference.assert_tensors_close(training.gradients, gradients, tolerance)
