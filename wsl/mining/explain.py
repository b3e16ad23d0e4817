"""The evidence behind each pick: its heat map, and its nearest negative."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.collection import ABSENT, Collection
from wsl.core.evidence import Evidence
from wsl.data.store import Store
from wsl.mining.examples import Example
from wsl.mining.scores import Problem
from wsl.regions.pooling import box_masks
from wsl.search.rows import Rows

NEGATIVE_PHOTOS, NEGATIVE_TOKENS = 1000, 24_000
WINDOW = 0.12  # half the side of what is shown around a token, in fractions of its photo
EXPLAINED = 48  # picks of a class, the least certain; each costs a pass over all negatives


def explain_tokens(examples: Sequence[Example], tokens: Store, collection: Collection) -> Evidence:
    """The nearest negative is that of the hottest token in the best box, among a sample."""
    evidence, queries = Evidence(), []
    images = range(0, len(examples), 1 + len(examples) // NEGATIVE_PHOTOS)
    bank, owners, places = [], [], []
    generator = torch.Generator().manual_seed(0)
    for image, example in enumerate(examples):
        grid = tokens.read(example.digest, "tokens")["tokens"]
        height, width, _ = grid.shape
        if image in images:
            cells = torch.randperm(height * width, generator=generator)[
                : NEGATIVE_TOKENS // len(images)
            ]
            bank.append(grid.flatten(0, 1)[cells])
            owners += [image] * len(cells)
            places.append(
                torch.stack([(cells % width + 0.5) / width, (cells // width + 0.5) / height], 1)
            )
        inside = box_masks(example.found.box, height, width)
        labels = example.found.label.tolist()
        for label, heat in zip(example.tags.tolist(), example.heat, strict=True):
            evidence.heat[image, label] = heat
            cell = (heat.flatten() * inside[labels.index(label)]).argmax()
            queries.append(grid.flatten(0, 1)[cell].clone())
    negatives, centres = normalize(torch.cat(bank).float(), dim=1), torch.cat(places)
    windows = torch.cat([centres - WINDOW, centres + WINDOW], dim=1).clamp(0, 1)
    picks, stacked, owner = (
        torch.tensor(list(evidence.heat)),
        torch.stack(queries),
        torch.tensor(owners),
    )
    for label in range(len(collection.classes)):
        allowed = (collection.labels[owner, label] == ABSENT).nonzero()[:, 0]
        against = negatives[allowed].T
        for part in (picks[:, 1] == label).nonzero()[:, 0].split(512) if len(allowed) else ():
            best = allowed[(stacked[part].float() @ against).argmax(dim=1)]
            for image, row in zip(picks[part, 0].tolist(), best.tolist(), strict=True):
                evidence.nearest[image, label] = (owners[row], windows[row].tolist())
    return evidence


def explain_regions(
    evidence: Evidence,
    collection: Collection,
    label: int,
    problem: Problem,
    picks: tuple[Tensor, Tensor],
) -> None:
    """Add the exact nearest negatives of one class's least certain picks."""
    (rows, score), bags, pool = picks, problem.bags, problem.search.pool
    doubtful = score.argsort(stable=True)[:EXPLAINED]
    regions = Rows(pool, rows[doubtful].to(pool.device))
    nearest = problem.search.nearest(regions, problem.negative_rows.to(pool.device)).cpu()
    owners = torch.searchsorted(bags.sizes.cumsum(0), nearest, right=True).tolist()
    for image, owner, row in zip(
        problem.positives[doubtful].tolist(), owners, nearest, strict=True
    ):
        box = bags.boxes[row] / collection.photos[owner].extent
        evidence.nearest[image, label] = (owner, box.tolist())
