"""What the detector learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wsl.core.boxes import Boxes, Detections, Instances


@dataclass(frozen=True)
class Targets:
    """Boxes in the pixels of their photos. Everything else in a photo is background, but for:

    Args:
        boxes: their `score` is their weight in the loss, in [0, 1].
        ignored: areas that may hold objects of their class, or with `NO_LABEL` of any class.
        unknown: (photos, classes), from 0 to 1: how much less the rest of a photo weighs as
            background, since it may hold objects that have no box.
        checked: photos whose boxes a person gave. They get more crops than the rest.
        sure: a box under this weight teaches, but is no object to the counting threshold.
    """

    boxes: Detections
    ignored: Boxes | None = None
    unknown: Tensor | None = None
    checked: Sequence[int] = ()
    sure: float = 0

    def by_photo(self, extents: Tensor) -> list[Instances]:
        """In fractions of each photo, and clipped to it. An ignored area has the weight 0."""
        parts = [self.boxes]
        if (areas := self.ignored) is not None:
            parts.append(Detections(areas.image, areas.label, areas.box, torch.zeros(len(areas))))
        rows = Detections.join(parts)
        box = (rows.box / extents[rows.image]).clamp(0, 1).float()
        rows = Detections(rows.image, rows.label, box, rows.score.float())
        rows = rows[(box[:, 2:] > box[:, :2]).all(dim=1)]
        return Instances.split(rows[rows.image.argsort(stable=True)], len(extents))
