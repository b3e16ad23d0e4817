"""Telling scenery from things, by where in its photos a concept shows.

Scenery changes a photo's border more than it changes what the class token attends to. So does a
sofa under a cat, but a sofa draws attention too. A texture that fills the photo may pass both
tests, and is then told from scenery by having no other thing in front of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from wsl.core.collection import PRESENT, Collection
from wsl.core.padding import compact
from wsl.data.store import Store
from wsl.discovery.examples import OUTLINE
from wsl.engine import ranks
from wsl.engine.batches import Batch, Loaded, Step, map_batches
from wsl.regions.extractor import aspect
from wsl.regions.proposals import unit_range

BORDER = 0.07  # of each side of a photo
RIDGE = 10  # in photos: concepts that part in fewer than about so many share their effects
MIN_PHOTOS = 5  # with fewer, a concept's effect is mostly chance
MIN_BORDER = 1.03  # a little above 1, since losing a thing is worse than boxing scenery
MAX_ATTENTION = 0.5  # the photo's median token
MIN_BEHIND = 0.5


@dataclass(frozen=True)
class Placement:
    """A number for each concept.

    `border` is its effect on a photo's border, over its effect on what draws attention.
    `attention` is the mean rank of its tokens in their photo's attention, from 0 to 1.
    `behind` is the share of its photos that also name a thing.
    """

    border: Tensor
    attention: Tensor
    behind: Tensor
    scenery: Tensor

    def reason(self, label: int) -> str:
        return (
            f"Scenery: {self.border[label]:.2f} times as plain at the border as in the subject, "
            f"attention rank {self.attention[label]:.0%}, "
            f"behind a thing in {self.behind[label]:.0%} of its photos"
        )


def place_concepts(collection: Collection, tokens: Store, device: torch.device) -> Placement:
    """It reads each photo twice, and scores only the concepts that the photo names."""
    photos, present = collection.photos, collection.labels == PRESENT
    tags, real = compact(present, min_width=1)

    def load(image: int) -> Loaded:
        return tokens.read(photos[image].digest, "tokens", "attention") | {"tags": tags[image]}

    def over(step: Step, title: str) -> Tensor:
        def work(images: Sequence[int]) -> list[Tensor]:
            options = {"decodes": False, "shape": lambda image: aspect(photos[image])}
            rows = map_batches(load, step, images, device, title, **options)
            return [row["value"].clone() for row in rows]

        return torch.stack(ranks.shared(work, range(len(photos))))

    means = over(_means, "Describing scenes")
    centre = means.mean(dim=0)
    effects = _effects(present, normalize(means - centre, dim=2).flatten(1))
    whole, subject, rim = effects.unflatten(1, centre.shape).unbind(dim=1)
    border, directions = rim.norm(dim=1) / subject.norm(dim=1).clamp(min=1e-12), whole.to(device)
    each = over(lambda batch: _attention_ranks(batch, directions), "Finding scenery")
    count = present.sum(dim=0)
    attention = torch.zeros(len(count)).index_add_(0, tags[real], each[real]) / count
    backdrop = (border > MIN_BORDER) & (attention < MAX_ATTENTION) & (count >= MIN_PHOTOS)
    behind = present[present[:, ~backdrop].any(dim=1)].sum(dim=0) / count
    return Placement(border, attention, behind, backdrop & (behind > MIN_BEHIND))


def _means(batch: Batch) -> Batch:
    """(photos, 3, channels): the mean of all tokens, by attention, and of the border's."""
    attention = batch["attention"].float()
    rows, columns = (max(1, round(BORDER * side)) for side in attention.shape[1:])
    rim = torch.ones_like(attention)
    rim[:, rows:-rows, columns:-columns] = 0
    weights = torch.stack([torch.ones_like(rim), attention, rim], dim=1).flatten(2)
    return {"value": normalize(weights, p=1, dim=2) @ batch["tokens"].flatten(1, 2).float()}


def _effects(present: Tensor, descriptors: Tensor) -> Tensor:
    """What naming each concept adds to a photo's descriptor, by ridge regression on all at once.
    So a runway gets no credit for its aeroplanes, and a surfboard none for the sea."""
    named = present.float()
    named -= named.mean(dim=0)
    gram = named.T @ named + RIDGE * torch.eye(named.shape[1])
    return torch.linalg.solve(gram, named.T @ descriptors)


def _attention_ranks(batch: Batch, directions: Tensor) -> Batch:
    """For each tag, the mean rank in attention of the tokens that lie furthest its way."""
    scores = directions[batch["tags"]] @ batch["tokens"].flatten(1, 2).float().mT
    attention = batch["attention"].float()[:, None]
    maps = torch.cat([attention, scores.unflatten(2, attention.shape[2:])], dim=1)
    maps = avg_pool2d(maps, 3, stride=1, padding=1, count_include_pad=False).flatten(2)
    rank = (maps[:, :1].argsort(dim=2).argsort(dim=2) + 0.5) / maps.shape[2]
    hot = unit_range(maps[:, 1:], dim=2) > OUTLINE
    return {"value": (hot * rank).sum(dim=2) / hot.sum(dim=2)}
