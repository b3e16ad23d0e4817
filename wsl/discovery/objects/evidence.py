"""Which regions show which class, from tags alone: multiple-instance learning against negatives."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.collection import ABSENT, PRESENT
from wsl.discovery.objects.regions import GUESS, Regions

DIMENSIONS = 192
STEPS, RATE, BIAS_RATE, BETAS = 50, 0.3, 0.2, (0.8, 0.95)
STEADY, COOLING = 0.6, 0.9  # after this share of the steps, each is so much of the last
DECAY, FIRST_BIAS = 2e-3, -3.0  # nearly every region is of no class
GUESS_QUALITY, AREA_POWER = 0.5, 0.25  # a box has no mask for SAM to judge
# With no negative photo, a class's own regions stand in. They weigh less, as some are the object.
OWN_NEGATIVES = 0.1
TINY = 1e-6


def embed(regions: Regions) -> Tensor:
    """(photos, regions, DIMENSIONS) unit vectors. They are partly whitened, since the directions
    in which all regions vary say little about one class."""
    rows = regions.features[regions.real].float()
    rows -= rows.mean(dim=0)
    rows = rows.div_(rows.norm(dim=2).mean(dim=0).clamp(min=TINY)[:, None]).flatten(1)
    variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
    variances, axes = variances[-DIMENSIONS:].clamp(min=TINY), axes[:, -DIMENSIONS:]
    vectors = normalize(rows @ (axes * (variances + variances.mean()).rsqrt()), dim=1)
    return vectors.new_zeros(*regions.real.shape, axes.shape[1]).index_put_(
        (regions.real,), vectors
    )


def quality(regions: Regions) -> Tensor:
    return regions.quality.where(regions.origin != GUESS, GUESS_QUALITY)


def class_probabilities(regions: Regions, vectors: Tensor, labels: Tensor) -> Tensor:
    """(photos, regions, classes), from one softmax in which classes and background compete.

    No region of a negative photo is the class. In a positive one, a region drawn by its saliency
    should be. So all that only a class's photos have gets a high value: parts, wholes and groups.
    """
    saliency = quality(regions) * regions.attention * regions.area**AREA_POWER + TINY
    saliency = normalize(saliency * regions.real, p=1, dim=1).to(vectors.device)
    real, labels = regions.real.to(vectors.device), labels.to(vectors.device)
    positive, negative = (normalize(labels.T.eq(k).float(), p=1) for k in (PRESENT, ABSENT))
    negative = negative.where(negative.any(dim=1, keepdim=True), OWN_NEGATIVES * positive)
    weight = vectors.new_zeros(labels.shape[1], vectors.shape[2], requires_grad=True)
    bias = vectors.new_full((len(weight), 1), FIRST_BIAS, requires_grad=True)

    def probabilities() -> Tensor:
        odds = (weight @ vectors.flatten(0, 1).T + bias).exp().unflatten(1, real.shape)
        return odds / (1 + odds.sum(dim=0)) * real

    def loss() -> Tensor:
        p = probabilities()
        present, absent = ((p * saliency).sum(dim=2) + TINY).log(), (1 - p + TINY).log().sum(dim=2)
        return DECAY * weight.square().sum() - (positive * present + negative * absent).sum()

    minimize(loss, weight, bias, STEPS)
    with torch.no_grad():
        return probabilities().permute(1, 2, 0).clamp(min=TINY).cpu()


def minimize(loss: Callable[[], Tensor], weight: Tensor, bias: Tensor, steps: int) -> None:
    """For a linear model on unit vectors."""
    groups = [{"params": [weight], "lr": RATE}, {"params": [bias], "lr": BIAS_RATE}]
    optimizer = torch.optim.Adam(groups, betas=BETAS)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: COOLING ** max(step - STEADY * steps - 1, 0)
    )
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()
