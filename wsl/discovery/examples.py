"""What the detector learns from: an image with its heat maps and pseudo-boxes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate

from wsl.core.boxes import Instances
from wsl.core.collection import PRESENT
from wsl.data.store import Record, Store
from wsl.regions.pooling import box_masks

BLOBS_REVISION = 1  # of the stored blobs
OUTLINE = 0.62  # the heat at an object's edge
HALO = 0.3  # tokens by which heat spills past that edge
HOT, COLD = 0.7, 0.55  # a token above the first is the object, and one below the second is not
MIN_BLOB = 0.15  # of the heat of a map's largest blob; smaller ones are specks
FLAT_OUTLINE = 0.9  # of a map's highest heat, where that is below the outline
UPSAMPLING = 2  # blobs are traced at half a token
MAX_TRIM = 1 / 4  # of a box's side, so that taking off the halo leaves a small one something


@dataclass(frozen=True)
class Example:
    """`labels` is PRESENT, ABSENT or UNKNOWN for each class, and `heat` has a map for each one
    that is present. The tokens are in `store`. `exact` marks boxes that are known: a collage's,
    or corrected ones. `counts` is the smallest number of each class's objects."""

    store: Store
    digest: str
    labels: Tensor
    counts: Tensor
    heat: Tensor
    boxes: Instances
    exact: bool = False

    @property
    def tags(self) -> Tensor:
        return (self.labels == PRESENT).nonzero()[:, 0]

    def features(self, prefix: bool) -> Record:
        """Its `tokens`, and the `prefix` that unfrozen blocks need."""
        return self.store.read(self.digest, *(("tokens", "prefix") if prefix else ("tokens",)))

    def with_known(self, label: Tensor, box: Tensor) -> Example:
        """With boxes that a user drew. Heat is cold outside them, and spans its range in each."""
        masks = box_masks(box, *self.heat.shape[1:])
        inside = (self.heat_of(label).flatten(1) + 1e-3) * masks
        inside = (inside / inside.amax(dim=1, keepdim=True)).maximum(OUTLINE * masks)
        heat = torch.stack([inside[label == tag].amax(dim=0) for tag in self.tags])
        found = Instances(label, box, torch.ones(len(box)))
        return replace(self, heat=heat.view_as(self.heat).half(), boxes=found, exact=True)

    def heat_of(self, label: Tensor) -> Tensor:
        return self.heat[torch.searchsorted(self.tags, label)].float()


def blobs(heat: Tensor, tags: Tensor) -> Instances:
    """Box each connected hot area, but for specks.

    A blob's score is the root of its share of the map's heat.
    """
    _, height, width = heat.shape
    labels, boxes, scores = [], [], []
    for label, coarse in zip(tags.tolist(), heat.float(), strict=True):
        fine = interpolate(coarse[None, None], scale_factor=UPSAMPLING, mode="bilinear")[
            0, 0
        ].numpy()
        parts, _ = ndimage.label(fine >= min(OUTLINE, FLAT_OUTLINE * fine.max()), np.ones((3, 3)))
        mass, places = np.bincount(parts.ravel(), fine.ravel())[1:], ndimage.find_objects(parts)
        for part in np.argsort(-mass, kind="stable")[: (mass >= MIN_BLOB * mass.max()).sum()]:
            rows, columns = places[part]
            labels.append(label)
            boxes.append([columns.start, rows.start, columns.stop, rows.stop])
            scores.append((mass[part] / mass.sum()) ** 0.5)
    box, grid = torch.tensor(boxes).view(-1, 4) / UPSAMPLING, torch.tensor([width, height] * 2)
    trim = ((box[:, 2:] - box[:, :2]) * MAX_TRIM).clamp(max=HALO)
    box = box + torch.cat([trim, -trim], dim=1) * ((box > 0) & (box < grid))
    return Instances(
        torch.tensor(labels, dtype=torch.long), box / grid, torch.tensor(scores).float()
    )
