"""A bounded sample of photos, in which rare classes keep all that they have."""

from collections.abc import Collection as Some
from itertools import chain, zip_longest

import torch

from wsl.core.collection import Collection


def sample_photos(collection: Collection, count: int, first: Some[int], seed: int) -> list[int]:
    """The `first` photos, and more up to `count`, but at least one of each class. The classes, and
    the photos with none, take turns."""
    order = torch.randperm(len(collection.photos), generator=torch.Generator().manual_seed(seed))
    present = collection.min_objects()[order].T > 0
    groups = [order[own].tolist() for own in (*present, ~present.any(dim=0))]
    turns = [[image for image in turn if image is not None] for turn in zip_longest(*groups)]
    needed = {*first, *turns[0]}
    return sorted(list(dict.fromkeys(chain(first, *turns)))[: max(count, len(needed))])
