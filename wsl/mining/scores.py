"""Instance scorers, and their fusion into one pick for each tagged bag (Siva et al. 2012, 4.2)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from wsl.core.errors import WslError, check_range
from wsl.mining.bags import Bags
from wsl.regions.proposals import unit_range
from wsl.search.rows import Rows
from wsl.search.winners import Progress, Search, first_largest


@dataclass
class Problem:
    """One class: the numbers of the bags that are tagged with it, and of those that lack it.

    `rows` and `negative_rows` index `bags.features`, `bags.boxes` and `bags.saliency`.
    """

    bags: Bags
    positives: Tensor
    negatives: Tensor
    search: Search
    seed: int = 0
    progress: Progress = field(default_factory=Progress, repr=False)

    @cached_property
    def rows(self) -> Tensor:
        return self.bags.rows(self.positives)

    @cached_property
    def negative_rows(self) -> Tensor:
        return self.bags.rows(self.negatives)

    @property
    def sizes(self) -> Tensor:
        return self.bags.sizes[self.positives]

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)

    def best(self, score: Tensor) -> Tensor:
        """The place in `rows` of each positive bag's highest score."""
        return first_largest(score, torch.repeat_interleave(self.sizes), len(self.positives))


# Gives a number for each of `problem.rows`. Higher is more likely the object.
Scorer = Callable[[Problem], Tensor]


class Saliency:
    """Φ, raised to a `power`. One above 1 sets the few best regions apart."""

    def __init__(self, power: float = 1.0) -> None:
        check_range("scorer.saliency.power", power, 0.01, 100, whole=False)
        self.power = power

    def __call__(self, problem: Problem) -> Tensor:
        return problem.bags.saliency[problem.rows] ** self.power


class Random:
    def __call__(self, problem: Problem) -> Tensor:
        return torch.rand(len(problem.rows), generator=problem.generator())


class Negative:
    """N, the distance to the nearest negative. `fuse` never needs all of these distances."""

    def __call__(self, problem: Problem) -> Tensor:
        regions, _, against = self._on_device(problem)
        return problem.search.distances(regions, against).cpu()

    def pick(self, problem: Problem, prior: Tensor) -> tuple[Tensor, Tensor]:
        """Each bag's place with the largest N + prior, and its N over the class's largest."""
        (regions, sizes, against), search = self._on_device(problem), problem.search
        known = problem.progress
        if prior.any():  # the scale must be known first: it is the winner of all regions as one bag
            largest = (
                search.winners(regions, sizes.sum()[None], against, None, known)[1].item() or 1.0
            )
            index, distance = search.winners(
                regions, sizes, against, prior.to(sizes.device) * largest, known
            )
        else:
            index, distance = search.winners(regions, sizes, against, None, known)
            largest = distance.max().item() or 1.0
        return (index + sizes.cumsum(0) - sizes).cpu(), distance.cpu() / largest

    @staticmethod
    def _on_device(problem: Problem) -> tuple[Rows, Tensor, Tensor]:
        pool = problem.search.pool
        rows, sizes, against = (
            t.to(pool.device) for t in (problem.rows, problem.sizes, problem.negative_rows)
        )
        return Rows(pool, rows), sizes, against


Weighted = Sequence[tuple[Scorer, float]]


def prior_of(problem: Problem, scorers: Weighted) -> Tensor:
    """The weighted sum of all scores but N, each mapped linearly onto [0, 1] within the class."""
    total = torch.zeros(len(problem.rows))
    for scorer, weight in scorers:
        if not isinstance(scorer, Negative):
            score = torch.as_tensor(scorer(problem)).detach().float().cpu()
            if score.shape != total.shape or not score.isfinite().all():
                raise WslError(
                    f"The scorer {type(scorer).__name__} must give {len(total)} finite numbers, "
                    f"one for each of problem.rows. It gave the shape {tuple(score.shape)}."
                )
            total += weight * unit_range(score)
    return total


def fuse(problem: Problem, scorers: Weighted) -> tuple[Tensor, Tensor]:
    """The winning row of each positive bag, and the weighted mean of its scores (Eq. 1 and 2)."""
    prior = prior_of(problem, scorers)
    negative = sum(weight for scorer, weight in scorers if isinstance(scorer, Negative))
    if negative:
        best, distance = Negative().pick(problem, prior / negative)
    else:
        best, distance = problem.best(prior), torch.zeros(())
    total = sum(weight for _, weight in scorers)
    return problem.rows[best], (negative * distance + prior[best]) / total
