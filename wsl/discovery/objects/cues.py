"""What speaks for a region as the whole of one object, and not a part, a group or its scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.boxes import Instances, paired_iou, volume
from wsl.core.collection import ABSENT, PRESENT
from wsl.discovery.objects.evidence import quality
from wsl.discovery.objects.regions import GUESS, OUTLINED, Regions
from wsl.regions.pooling import box_masks, mask_cells

# In log-odds, and the same for every class. `benchmarks/objects.py` shows what each one gives.
WEIGHTS = {
    "evidence": 3.2,  # the logarithm of the class's probability, among the photo's tags
    "quality": 2.5,  # SAM's own opinion of the mask
    "votes": 0.6,  # the logarithm of the number of points that led to it
    "area": 0.6,  # its logarithm
    "attention": 0.5,  # likewise
    "border": -1.5,  # each side that the photo's edge cuts, as it does the scenery's
    "contrast": 4.8,  # the heat under the mask, less that around it
    "part": -1.9,  # the best region of the class that it lies in
    "whole": 1.3,  # the logarithm of the sum of those that lie in it
    "group": -1.5,  # the best pair of look-alikes of the class in its box
    "guess": 1.5,  # its IoU with a guess for the tag
    "outlined": 0.5,  # makes up for the votes that SAM's mask for a guess cannot have
}
BORDER = 0.01  # of the photo's side
RING = 1 / 4  # of a box's sides, and a token more, is around it
INSIDE, SMALLER = 0.75, 0.8  # a part has so much of its mask in the whole, and at most this area
MEMBER, MEMBER_SIZE, APART = 0.85, 0.65, 0.2  # the same for boxes; what two members may share


@dataclass(frozen=True)
class Bags:
    """A row for each tag of each photo, in that order, and a column for each of its regions.

    `probability` is the class's, and `among_tags` the same once absent classes are ruled out.
    `guess` is a region's IoU with a guess for the tag, times that guess's relative score.
    """

    image: Tensor
    label: Tensor
    probability: Tensor
    among_tags: Tensor
    contrast: Tensor
    guess: Tensor

    @staticmethod
    def of(
        regions: Regions,
        labels: Tensor,
        probabilities: Tensor,
        heat: Sequence[Tensor],
        guesses: Sequence[Instances],
    ) -> Bags:
        image, label = (labels == PRESENT).nonzero().T
        own = probabilities[image, :, label]
        possible = 1 - (probabilities * (labels == ABSENT)[:, None]).sum(dim=2)
        tags = label.split(image.bincount(minlength=len(labels)).tolist())
        contrast = torch.cat(list(map(_contrast, regions.box, regions.mask, heat, strict=True)))
        guess = torch.cat(list(map(best_overlap, regions.box, tags, guesses, strict=True)))
        return Bags(image, label, own, own / possible[image].maximum(own), contrast, guess)


def best_overlap(boxes: Tensor, tags: Tensor, others: Instances) -> Tensor:
    """(tags, boxes): the best IoU with one of the tag's `others`, times its relative score."""
    weighted = paired_iou(boxes[:, None], others.box).nan_to_num() * others.relative_score()
    own = weighted * (tags[:, None, None] == others.label)
    return torch.cat([own, own.new_zeros(*own.shape[:2], 1)], dim=2).amax(dim=2)


def cues(regions: Regions, vectors: Tensor, bags: Bags, allowed: Tensor) -> Tensor:
    """(bags, regions, cues), in the order of `WEIGHTS`. Only `allowed` ones bear on others."""
    ratio = regions.area[:, :, None] / regions.area[:, None]
    masked = regions.origin != GUESS
    lies_in = (regions.in_mask > INSIDE) & (ratio < SMALLER) & masked[:, None]
    probability, image = bags.probability * allowed, bags.image
    merit = probability / probability.amax(dim=1, keepdim=True) * quality(regions)[image]
    of_regions = {
        "quality": regions.quality,
        "votes": regions.votes.clamp(min=1).log(),
        "area": regions.area.log(),
        "attention": regions.attention.clamp(min=0.01).log(),
        "border": ((regions.box < BORDER) | (regions.box > 1 - BORDER)).sum(dim=2),
        "outlined": regions.origin == OUTLINED,
    }
    values = {name: value[image].float() for name, value in of_regions.items()} | {
        "evidence": bags.among_tags.log(),
        "contrast": bags.contrast,
        "part": (lies_in[image] * merit[:, None]).amax(dim=2),
        "whole": (lies_in[image] * (merit * masked[image])[..., None]).sum(dim=1).log1p(),
        "group": _group(regions, vectors, image, merit * masked[image]),
        "guess": bags.guess,
    }
    return torch.stack([values[name] for name in WEIGHTS], dim=2)


def _group(regions: Regions, vectors: Tensor, image: Tensor, merit: Tensor) -> Tensor:
    ratio, size = regions.area[:, :, None] / regions.area[:, None], volume(regions.box)
    apart = regions.nesting < APART
    twins = (vectors @ vectors.mT).clamp(min=0).cpu() * apart * ratio.minimum(ratio.mT) ** (1 / 4)
    holds = (regions.in_box.mT > MEMBER) & (size[:, None] < MEMBER_SIZE * size[..., None])
    rows = []
    for photo, own in zip(image.tolist(), merit.sqrt(), strict=True):
        members = holds[photo] * own
        rows.append(((twins[photo] * members[:, None]).amax(dim=2) * members).amax(dim=1))
    return torch.stack(rows)


def _contrast(boxes: Tensor, masks: Tensor, heat: Tensor) -> Tensor:
    """(tags, regions)"""
    _, height, width = heat.shape
    inside = mask_cells(boxes, masks, height, width)
    margin = RING * (boxes[:, 2:] - boxes[:, :2]) + 1 / height
    around = box_masks(boxes + torch.cat([-margin, margin], dim=1), height, width) - inside
    difference = normalize(inside, p=1, dim=1) - normalize(around.clamp(min=0), p=1, dim=1)
    return heat.flatten(1).float() @ difference.T
