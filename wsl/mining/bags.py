"""A collection's regions as bags: one matrix of features, and the rows of each photo."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wsl.core.collection import Photo
from wsl.core.progress import progress
from wsl.data.store import Store
from wsl.mining.normalize import normalize


@dataclass(frozen=True)
class Bags:
    """Photo i has `sizes[i]` regions, and they follow those of photo i - 1.

    `features` is float16, which is how they are stored, and halves what a search has to read.
    """

    sizes: Tensor
    boxes: Tensor
    saliency: Tensor
    features: Tensor

    @staticmethod
    def load(photos: Sequence[Photo], proposals: Store, features: Store | None, how: str) -> "Bags":
        """Without a `features` store, the regions have no dimensions."""
        boxes, saliency = [], []
        for photo in photos:
            record = proposals.read(photo.digest)
            boxes.append(record["boxes"] * photo.extent)
            saliency.append(record["saliency"].clone())
        sizes = [len(part) for part in boxes]
        width = features.read(photos[0].digest)["features"].shape[1] if features else 0
        matrix = torch.empty(sum(sizes), width, dtype=torch.float16)
        if features:
            parts = zip(photos, matrix.split(sizes), strict=True)
            for photo, part in progress("Loading features", parts, len(photos)):
                part.copy_(normalize(features.read(photo.digest)["features"], how))
        return Bags(torch.tensor(sizes), torch.cat(boxes), torch.cat(saliency), matrix)

    def rows(self, images: Tensor) -> Tensor:
        """The rows of these photos' regions. `images` is in ascending order."""
        chosen = torch.zeros(len(self.sizes), dtype=torch.bool).index_fill_(0, images, True)
        return chosen.repeat_interleave(self.sizes).nonzero()[:, 0]
