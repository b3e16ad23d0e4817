"""A collection's regions as bags: one matrix of features, and the rows of each photo."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wsl.core.collection import Collection
from wsl.core.threads import in_threads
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
    def load(collection: Collection, proposals: Store, features: Store | None, how: str) -> Bags:
        """Without a `features` store, the regions have no dimensions."""
        digests = collection.digests()
        boxes, saliency = (proposals.read_many(digests, name) for name in ("boxes", "saliency"))
        sizes = torch.tensor([len(part) for part in boxes])
        in_pixels = torch.cat(boxes) * collection.extents().repeat_interleave(sizes, dim=0)
        width = features.read(digests[0])["features"].shape[1] if features else 0
        matrix = torch.empty(len(in_pixels), width, dtype=torch.float16)
        if features:
            parts = matrix.split(sizes.tolist())

            def fill(image: int) -> None:
                parts[image].copy_(normalize(features.read(digests[image])["features"], how))

            list(in_threads(fill, range(len(digests)), "Loading features"))
        return Bags(sizes, in_pixels, torch.cat(saliency), matrix)

    def rows(self, images: Tensor) -> Tensor:
        """The rows of these photos' regions. `images` is in ascending order."""
        chosen = torch.zeros(len(self.sizes), dtype=torch.bool).index_fill_(0, images, True)
        return chosen.repeat_interleave(self.sizes).nonzero()[:, 0]
