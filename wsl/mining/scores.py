"""One region for each tagged photo, by the sum of the chosen scores."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wsl.core.errors import WslError, check_choice
from wsl.mining.bags import Bags
from wsl.search.rows import Rows
from wsl.search.winners import Search, first_largest

SCORERS = ("negative", "saliency", "random")


def check_scorers(scorers: Sequence[str]) -> None:
    if not isinstance(scorers, list | tuple) or not scorers:
        raise WslError(f"scorers={scorers} should be a list, such as [negative,saliency].")
    for name in scorers:
        check_choice("scorers", name, SCORERS)


def pick_regions(
    bags: Bags,
    positives: Tensor,
    negatives: Tensor,
    scorers: Sequence[str],
    search: Search,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """The winning row of each positive bag, and the mean of its scores (Siva et al., Eq. 1 and 2).

    Every score lies in [0, 1]. N, the distance to the nearest negative, is put there by dividing
    by its largest value in the class.
    """
    rows, sizes = bags.rows(positives), bags.sizes[positives]
    prior = torch.zeros(len(rows))
    if "saliency" in scorers:
        prior += bags.saliency[rows]
    if "random" in scorers:
        prior += torch.rand(len(rows), generator=generator)
    if "negative" not in scorers:
        best = first_largest(prior, torch.repeat_interleave(sizes), len(sizes))
        return rows[best], prior[best] / len(set(scorers))

    device = search.pool.device
    regions, against = Rows(search.pool, rows.to(device)), bags.rows(negatives).to(device)
    if prior.any():  # the scale must be known first: it is the winner of all regions as one bag
        largest = search.winners(regions, sizes.sum()[None].to(device), against)[1].item() or 1.0
        index, distance = search.winners(
            regions, sizes.to(device), against, prior.to(device) * largest
        )
    else:
        index, distance = search.winners(regions, sizes.to(device), against)
        largest = distance.max().item() or 1.0
    best = index.cpu() + sizes.cumsum(0) - sizes
    return rows[best], (distance.cpu() / largest + prior[best]) / len(set(scorers))
