"""The evidence behind each pick: its heat map, and its nearest negative."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.collection import ABSENT, PRESENT, Collection
from wsl.core.evidence import Evidence, Pick
from wsl.core.threads import in_threads
from wsl.data.store import Store
from wsl.discovery.examples import Example
from wsl.regions.pooling import box_masks

NEGATIVE_PHOTOS, NEGATIVE_TOKENS = 1000, 24_000
WINDOW = 0.12  # half the side of what is shown around a token, in fractions of its photo


def explain_tokens(examples: Sequence[Example], tokens: Store, collection: Collection) -> Evidence:
    """The nearest negative is that of the hottest token in the best box, among a sample."""
    evidence = Evidence()
    for image, example in enumerate(examples):
        evidence.heat.update(
            zip(((image, k) for k in example.tags.tolist()), example.heat, strict=True)
        )
    queries = torch.cat(list(in_threads(partial(_hottest, tokens), examples)))
    picks = torch.tensor(list(evidence.heat))
    negatives, owner, windows = _sample_tokens(tokens, collection.digests())
    for label in range(len(collection.classes)):
        barred = collection.labels[owner, label] != ABSENT
        for part in () if barred.all() else (picks[:, 1] == label).nonzero()[:, 0].split(512):
            likeness = queries[part].float() @ negatives.T
            best = likeness.masked_fill_(barred, -torch.inf).argmax(dim=1)
            columns = (picks[part, 0], owner[best], windows[best])
            for image, other, window in zip(*(c.tolist() for c in columns), strict=True):
                evidence.nearest[image, label] = (other, window)
    return evidence


def _hottest(tokens: Store, example: Example) -> Tensor:
    """For each tag, the hottest token in its best box."""
    grid, labels = tokens.read(example.digest, "tokens")["tokens"], example.boxes.label.tolist()
    best = example.boxes.box[[labels.index(tag) for tag in example.tags.tolist()]]
    cells = (example.heat.flatten(1) * box_masks(best, *grid.shape[:2])).argmax(dim=1)
    return grid.flatten(0, 1)[cells]


def _sample_tokens(tokens: Store, digests: list[str]) -> tuple[Tensor, Tensor, Tensor]:
    """Some tokens at unit length, with each one's photo and the window around it."""
    images = range(0, len(digests), 1 + len(digests) // NEGATIVE_PHOTOS)
    generator, parts = torch.Generator().manual_seed(0), []
    for image in images:
        grid = tokens.read(digests[image], "tokens")["tokens"]
        height, width, _ = grid.shape
        cells = torch.randperm(height * width, generator=generator)
        cells = cells[: NEGATIVE_TOKENS // len(images)]
        centres = torch.stack([(cells % width + 0.5) / width, (cells // width + 0.5) / height], 1)
        parts.append((grid.flatten(0, 1)[cells], torch.full_like(cells, image), centres))
    features, owner, centres = (torch.cat(column) for column in zip(*parts, strict=True))
    windows = torch.cat([centres - WINDOW, centres + WINDOW], dim=1).clamp(0, 1)
    return normalize(features.float(), dim=1), owner, windows


def missing_tags(presence: Tensor, collection: Collection) -> dict[Pick, float]:
    """Where a photo without a tag shows its class more strongly than a typical photo with it does.

    `presence` is (photos, classes). The head scores classes linearly, so it cannot have learnt
    such a photo by heart.
    """
    typical = presence.where(collection.labels == PRESENT, torch.nan).nanmedian(dim=0).values
    image, label = ((collection.labels == ABSENT) & (presence > typical)).nonzero().T
    picks = zip(image.tolist(), label.tolist(), strict=True)
    return dict(zip(picks, presence[image, label].tolist(), strict=True))
