"""Photos and their weak labels: all that training may know."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from wsl.core.errors import WslError

PRESENT, ABSENT, UNKNOWN = 1, 0, -1


@dataclass(frozen=True)
class Photo:
    """One image file. The size is that of the upright image, and `digest` is of its bytes."""

    id: int
    name: str
    path: Path
    width: int
    height: int
    digest: str

    @property
    def extent(self) -> Tensor:
        """Multiplies a box given in fractions of the image into pixels."""
        return torch.tensor([self.width, self.height] * 2, dtype=torch.float32)


@dataclass(frozen=True)
class Collection:
    """`labels[i, k]` says whether class k is PRESENT in photo i, ABSENT from it, or UNKNOWN.

    `class_ids` and each photo's `id` are the numbers that COCO files use for them.
    """

    origin: str
    photos: list[Photo]
    classes: list[str]
    class_ids: list[int]
    labels: Tensor

    def tags(self, image: int) -> Tensor:
        return (self.labels[image] == PRESENT).nonzero()[:, 0]

    def positives(self, label: int) -> Tensor:
        return (self.labels[:, label] == PRESENT).nonzero()[:, 0]

    def negatives(self, label: int) -> Tensor:
        return (self.labels[:, label] == ABSENT).nonzero()[:, 0]

    def check_learnable(self) -> None:
        """Every class needs an image with it and an image without it."""
        if not self.classes:
            raise WslError(f"{self.origin}: no image has a tag, so there is nothing to learn.")
        for label, name in enumerate(self.classes):
            if not len(self.positives(label)):
                raise WslError(
                    f'{self.origin}: no readable image is tagged "{name}".\n'
                    "Add images with it, or leave it out with data.exclude=[...]."
                )
            if not len(self.negatives(label)):
                raise WslError(
                    f'{self.origin}: every image is tagged "{name}", so there is no negative '
                    "image to compare it with.\n"
                    "Add images without it, or leave it out with data.exclude=[...]."
                )
