"""Boxes of many images, as flat columns.

A box is `x1 y1 x2 y2` in pixels of the upright image, 0-based, end exclusive. Readers and writers
convert; nothing else does. In video it is a cuboid, `x1 y1 t1 x2 y2 t2`, with t in seconds from the
start of its clip.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Self

import torch
from torch import Tensor

from wsl.core.padding import NO_LABEL

TINY = 1e-12  # the least divisor, so that empty boxes give 0 and never NaN


def volume(boxes: Tensor) -> Tensor:
    """The area of boxes, or the volume of cuboids. It is 0 where one ends before it starts."""
    return reduce(torch.mul, [(high - low).clamp(min=0) for low, high in _spans(boxes)])


def flat(boxes: Tensor) -> Tensor:
    """Cuboids without their times. Boxes stay as they are."""
    return boxes[:, [0, 1, 3, 4]] if boxes.shape[1] == 6 else boxes


def intersection(a: Tensor, b: Tensor) -> Tensor:
    """The volume that boxes or cuboids share, broadcast over all axes but the last."""
    lengths = [
        (a_high.minimum(b_high) - a_low.maximum(b_low)).clamp(min=0)
        for (a_low, a_high), (b_low, b_high) in zip(_spans(a), _spans(b), strict=True)
    ]
    return reduce(torch.mul, lengths)


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of boxes or cuboids, broadcast over all axes but the last."""
    shared = intersection(a, b)
    return shared / (volume(a) + volume(b) - shared).clamp(min=TINY)


def _spans(boxes: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each axis's start and end. On a CPU, reducing over an axis of two is several times slower."""
    sides, axes = boxes.unbind(dim=-1), boxes.shape[-1] // 2
    return list(zip(sides[:axes], sides[axes:], strict=True))


@dataclass(frozen=True)
class Boxes:
    """Row i is the box `box[i]`, of class `label[i]`, in the photo `image[i]` of a collection."""

    image: Tensor
    label: Tensor
    box: Tensor

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def among(self, images: Sequence[int]) -> Self:
        """The rows of some sorted `images`, which are numbered by their place in those."""
        order = torch.tensor(images, dtype=torch.long)
        own = self[torch.isin(self.image, order)]
        return replace(own, image=torch.searchsorted(order, own.image))

    def pairs(self) -> Tensor:
        """For each row, one number for its image and class together."""
        return self.image << 32 | self.label

    def rows_by_image(self, images: int) -> tuple[Tensor, ...]:
        """The rows of each of the collection's images, in their present order."""
        return self.image.argsort(stable=True).split(self.image.bincount(minlength=images).tolist())


@dataclass(frozen=True)
class Detections(Boxes):
    """Boxes that we found."""

    score: Tensor

    def by_image(self) -> Detections:
        """In the order of the images, and best first within each."""
        ranked = self[self.score.argsort(descending=True, stable=True)]
        return ranked[ranked.image.argsort(stable=True)]

    def best(self) -> tuple[Detections, Tensor]:
        """The first best box of each class in each image, in that order, and how many it has."""
        ranked = self[self.score.argsort(descending=True, stable=True)]
        pair, order = ranked.pairs().sort(stable=True)
        counts = pair.unique_consecutive(return_counts=True)[1]
        return ranked[order[counts.cumsum(0) - counts]], counts

    @staticmethod
    def of_images(parts: Sequence[tuple[Tensor, Tensor, Tensor]]) -> Detections:
        """From each image's labels, boxes and scores."""
        label, box, score = (torch.cat(column) for column in zip(*parts, strict=True))
        image = torch.repeat_interleave(torch.tensor([part[0].shape[0] for part in parts]))
        return Detections(image, label, box, score)

    @staticmethod
    def join(parts: Sequence[Detections]) -> Detections:
        none = torch.zeros(0, dtype=torch.long)
        parts = parts or [Detections(none, none, torch.zeros(0, 4), torch.zeros(0))]
        columns = (torch.cat([getattr(p, f.name) for p in parts]) for f in fields(Detections))
        return Detections(*columns)


@dataclass(frozen=True)
class Truth(Boxes):
    """Boxes that people drew. Only evaluation receives them.

    `ignore` marks VOC's difficult objects and COCO's crowds.
    """

    ignore: Tensor

    @staticmethod
    def from_rows(rows: Sequence[tuple[int, int, Sequence[float], bool]]) -> Truth:
        image, label, box, ignore = zip(*rows, strict=True) if rows else ((), (), (), ())
        return Truth(
            torch.tensor(image, dtype=torch.long),
            torch.tensor(label, dtype=torch.long),
            torch.tensor(box, dtype=torch.float32) if rows else torch.zeros(0, 4),
            torch.tensor(ignore, dtype=torch.bool),
        )


@dataclass(frozen=True)
class Instances:
    """Boxes in one image, in fractions of it, best first within each class."""

    label: Tensor
    box: Tensor
    score: Tensor

    def __getitem__(self, rows: Tensor) -> Instances:
        return Instances(self.label[rows], self.box[rows], self.score[rows])

    @staticmethod
    def unpadded(row: Mapping[str, Tensor]) -> Instances:
        """From one image's row of a padded batch."""
        return Instances(row["label"], row["box"], row["score"])[row["label"] != NO_LABEL]

    @staticmethod
    def join(parts: Sequence[Instances]) -> Detections:
        """The boxes of photos 0, 1 and so on, still in fractions."""
        return Detections.of_images([(part.label, part.box, part.score) for part in parts])

    @staticmethod
    def split(found: Detections, images: int) -> list[Instances]:
        """Undoes `join`."""
        sizes = found.image.bincount(minlength=images).tolist()
        columns = (column.split(sizes) for column in (found.label, found.box, found.score))
        return [Instances(*part) for part in zip(*columns, strict=True)]

    def best_first(self) -> Instances:
        return self[self.score.argsort(descending=True, stable=True)]

    def iou(self, others: Instances) -> Tensor:
        """(boxes, others), and 0 where their classes differ."""
        return paired_iou(self.box[:, None], others.box) * (self.label[:, None] == others.label)

    def rank(self) -> Tensor:
        """How many boxes of its class come before each."""
        return (self.label[:, None] == self.label).tril(-1).sum(dim=1)

    def relative_score(self) -> Tensor:
        """Each score as a share of the best of its class."""
        best = self.score.new_zeros(int(self.label.max()) + 1 if len(self.label) else 0)
        best = best.scatter_reduce(0, self.label, self.score, "amax")
        return (self.score + 1e-30) / (best[self.label] + 1e-30)
