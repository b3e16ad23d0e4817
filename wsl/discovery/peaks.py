"""Multiple-instance learning on each photo's highest tokens, for classes that hide in a context.

A probe learns what most of its hot tokens share. For a small object that is its surroundings: the
table under a cup. Photos of tables without cups refute that, but only if their best tokens count.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize, softplus

from wsl.core.collection import ABSENT, PRESENT, UNKNOWN
from wsl.core.padding import compact

WIDEST, PEAK = 256, 4  # a photo's score is the mean of its best tokens: first many, then few
NARROWING = 1 / 2  # the share of the steps over which that number falls
BATCH, EPOCHS, MIN_STEPS, MAX_STEPS = 64, 4, 40, 400  # bounded, so that cost ignores the corpus
RATE, BETAS, DECAY = 0.03, (0.8, 0.98), 1e-3  # little momentum, since the peaks move at each step
START_NORM = 8.0  # turns cosines into logits of a few units
RECALL = 2 / 3  # the lowest positives say little: their objects may be hidden, or their tags wrong
# Learning from peaks shrinks a large object to its most telling part. So it replaces a direction
# only as far as it raises fewer false alarms: wholly if it clears this share of the negatives.
DECISIVE = 0.02
NEGLIGIBLE = DECISIVE / 4  # with no more false alarms than this, a class is not worth the work
# Beside its own tags, a photo tries a sample of the classes that it lacks, so that its cost ignores
# their number. In judging it tries more, if a class would otherwise meet too few photos.
RIVALS, JUDGING_PHOTOS = 32, 1000

# A function of unit (photos, tokens, channels), and of the (photos, slots) classes to try on them.
OfTokens = Callable[[Tensor, Tensor], Tensor]
# Applies one to some rows of `labels` with their slots, and stacks the results.
OverPhotos = Callable[[OfTokens, Tensor, Tensor], Tensor]


def sharpen(
    directions: Tensor, over: OverPhotos, labels: Tensor, generator: torch.Generator
) -> Tensor:
    """Turn (classes, channels) directions towards what tells their photos from the others."""
    directions = normalize(directions, dim=1)
    rivals = max(RIVALS, JUDGING_PHOTOS * len(directions) // len(labels))
    slots, _ = choose_slots(labels, rivals, generator)
    judged = torch.full_like(labels, UNKNOWN).scatter_(1, slots, labels.gather(1, slots))
    before = _judge(directions, over, judged)
    weak = before > NEGLIGIBLE
    if weak.any():
        learnt = _learn(directions[weak], over, labels[:, weak], generator)
        gain = before[weak] - _judge(learnt, over, judged[:, weak])
        share = (gain / DECISIVE).clamp(0, 1).square().to(directions.device)
        directions[weak] = directions[weak].lerp(normalize(learnt, dim=1), share[:, None])
    return directions


def choose_slots(labels: Tensor, rivals: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """For each photo, all of its tags and at least `rivals` random classes that it lacks, if there
    are so many. Also how many classes each slot stands for, which is 0 if its label is unknown."""
    present, absent = labels == PRESENT, labels == ABSENT
    width = min(int(present.sum(dim=1).max()) + rivals, labels.shape[1])
    if width == labels.shape[1]:
        return torch.arange(width).expand_as(labels), (present | absent).float()
    priority = 4 * present + 2 * absent + torch.rand(labels.shape, generator=generator)
    slots = priority.topk(width, dim=1).indices
    tried = absent.gather(1, slots)
    each = absent.sum(dim=1, keepdim=True) / tried.sum(dim=1, keepdim=True).clamp(min=1)
    return slots, present.gather(1, slots) + tried * each


def false_alarms(scores: Tensor, labels: Tensor) -> Tensor:
    """For each column, the share of negatives above the score that `RECALL` of positives have."""
    shares = [
        (score[label == ABSENT] > score[label == PRESENT].quantile(1 - RECALL)).float().mean()
        for score, label in zip(scores.T, labels.T, strict=True)
    ]
    return torch.stack(shares)


def _peaks(directions: Tensor, count: int, tokens: Tensor, slots: Tensor) -> Tensor:
    """For each photo and slot, the mean of the tokens that its direction scores highest."""
    scores, count = directions[slots].to(tokens.dtype) @ tokens.mT, min(count, tokens.shape[1])
    best = scores.float().topk(count, dim=2, sorted=False).indices
    return (torch.zeros_like(scores).scatter_(2, best, 1 / count) @ tokens).float()


def _judge(directions: Tensor, over: OverPhotos, labels: Tensor) -> Tensor:
    """Each direction's false alarms, by the peaks of the photos whose label is known."""

    def score(tokens: Tensor, slots: Tensor) -> Tensor:
        scores = (directions[slots].to(tokens.dtype) @ tokens.mT).float()
        return scores.topk(min(PEAK, tokens.shape[1]), dim=2, sorted=False).values.mean(dim=2)

    slots, _ = compact(labels != UNKNOWN)
    scores = over(score, torch.arange(len(labels)), slots).cpu()
    return false_alarms(torch.zeros(labels.shape).scatter_(1, slots, scores), labels)


def _learn(start: Tensor, over: OverPhotos, labels: Tensor, generator: torch.Generator) -> Tensor:
    """Logistic regression on the peaks, in which a class's positives and negatives weigh the same.

    It needs a good start: from zero, it may settle on a background that the class lacks.
    """
    positive, negative = ((labels == kind).float() for kind in (PRESENT, ABSENT))
    balance = negative / negative.mean(dim=0) - positive / positive.mean(dim=0)
    weight, bias = START_NORM * start, start.new_zeros(len(start), 1)
    optimizer = torch.optim.Adam([weight.requires_grad_(), bias.requires_grad_()], betas=BETAS)
    steps = min(max(EPOCHS * len(labels) // BATCH, MIN_STEPS), MAX_STEPS)
    passes = range(math.ceil(steps * BATCH / len(labels)))
    order = torch.cat([torch.randperm(len(labels), generator=generator) for _ in passes])
    for step, rows in enumerate(order.split(BATCH)[:steps]):
        count = round(WIDEST * (PEAK / WIDEST) ** min(1, step / steps / NARROWING))
        slots, stands_for = choose_slots(labels[rows], RIVALS, generator)
        peaks = over(partial(_peaks, weight.detach(), count), rows, slots)
        signed = (stands_for * balance[rows].gather(1, slots)).to(start.device)
        slots = slots.to(start.device)
        logits = (peaks * embedding(slots, weight)).sum(dim=2) + embedding(slots, bias)[..., 0]
        losses = signed.abs() * softplus(logits * signed.sign())
        optimizer.zero_grad()
        (losses.sum() / len(rows) + DECAY * weight.square().sum()).backward()
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / steps)
        optimizer.step()
    return weight.detach()
