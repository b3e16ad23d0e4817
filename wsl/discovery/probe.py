"""Logistic regression for many classes at once, in a fixed number of steps.

Nothing here waits for a GPU, as a line search with a stopping rule would.
"""

import torch
from torch import Tensor

DECAY = 0.3  # a weak probe does not learn its own maps' faults by heart
STEPS = 10  # after which a direction's cosine with the optimum is above 0.99


def fit_probes(features: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The (classes, channels) directions that minimise a weighted cross-entropy plus `DECAY` times
    their squared norm, each with a free bias.

    `features` is (classes, examples, channels), and the others are (classes, examples). It takes
    Polak and Ribière's conjugate directions, and Newton's step along each.
    """
    centre = weight[:, None] @ features / weight.sum(dim=1).clamp(min=1e-12)[:, None, None]
    features = features - centre  # which nearly parts the bias from the direction
    logits, directions = torch.zeros_like(target), torch.zeros_like(features[:, 0])
    search = previous = torch.zeros_like(directions)
    for _ in range(STEPS):
        error, curvature = _derivatives(logits, target, weight)
        logits = logits - _ratio(_total(error), _total(curvature)).clamp(-1, 1)
        error, curvature = _derivatives(logits, target, weight)
        gradient = (error[:, None] @ features)[:, 0] + 2 * DECAY * directions
        momentum = _ratio(_total(gradient * (gradient - previous)), _total(previous.square()))
        search, previous = momentum.clamp(min=0) * search - gradient, gradient
        change = (search[:, None] @ features.mT)[:, 0]
        bend = _total(curvature * change.square()) + 2 * DECAY * _total(search.square())
        step = _ratio(-_total(gradient * search), bend)
        logits, directions = logits + step * change, directions + step * search
    return directions


def _derivatives(logits: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The loss's first and second, by each logit."""
    probability = logits.sigmoid()
    return weight * (probability - target), weight * probability * (1 - probability)


def _total(values: Tensor) -> Tensor:
    return values.sum(dim=1, keepdim=True)


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    return (above / below).where(below > 1e-20, 0)
