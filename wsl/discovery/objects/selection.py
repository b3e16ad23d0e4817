"""From scored regions to boxes: one for each object, and one class for each box."""

import torch
from torch import Tensor

from wsl.core.boxes import Detections
from wsl.discovery.objects.cues import Bags
from wsl.discovery.objects.regions import GUESS, Regions
from wsl.regions.sam import CELLS, MASK_STEPS

# The log-odds that a box is right: at its class's typical best score, and for each unit above it.
TYPICAL, SLOPE = 0.5, 0.25
FIRST = 0.5  # more for a tag's first box, since the tag vouches for one
KEPT = 0.12  # the lowest probability of a further box. A missed object harms more than a weak box
# Two regions are one object above this IoU, or this share of one mask in the other. Objects of two
# classes may lie in each other, and are one only above the last IoU.
MAX_IOU, MAX_NESTED, MAX_RIVAL_IOU = 0.4, 0.5, 0.7
MARGIN = 0.5 / (CELLS * MASK_STEPS)  # half a step of SAM's masks, which lose thin edges


def select(regions: Regions, bags: Bags, scores: Tensor, counts: Tensor) -> Detections:
    """Boxes in fractions, scored by the probability that they are right. A tag gets at least its
    number in the (photos, classes) `counts`, as far as there are regions."""
    best, typical = scores.amax(dim=1), torch.zeros(len(scores))
    for label in bags.label.unique():
        typical[bags.label == label] = best[bags.label == label].median()
    odds = TYPICAL + SLOPE * (scores - typical[:, None])
    same = (regions.iou > MAX_IOU) | (regions.nesting > MAX_NESTED)
    picks = []
    for image in bags.image.unique().tolist():
        rows = (bags.image == image).nonzero()[:, 0]
        rivals, wanted = regions.iou[image] > MAX_RIVAL_IOU, counts[image, bags.label[rows]].long()
        chosen = _greedy(odds[rows], wanted, same[image], rivals)
        picks += [(int(rows[tag]), region, bonus) for tag, region, bonus in chosen]
    row, region, bonus = map(torch.tensor, zip(*picks, strict=True))
    image = bags.image[row]
    box = _boxes(regions)[image, region]
    return Detections(image, bags.label[row], box, (odds[row, region] + bonus).sigmoid()).by_image()


def outlines(regions: Regions) -> list[Tensor]:
    """The boxes of each photo's masks."""
    masked = regions.real & (regions.origin != GUESS)
    return [box[rows] for box, rows in zip(_boxes(regions), masked, strict=True)]


def _boxes(regions: Regions) -> Tensor:
    margin = MARGIN * (regions.origin[..., None] != GUESS) * torch.tensor([-1, -1, 1, 1])
    return (regions.box + margin).clamp(0, 1)


def _greedy(
    odds: Tensor, wanted: Tensor, same: Tensor, rivals: Tensor
) -> list[tuple[int, int, float]]:
    """One photo's picks: a row of the (tags, regions) `odds`, a region, and its bonus.

    Tags that still lack boxes choose first, so that none loses its only object to a crowd.
    """
    left, taken, picks = odds.clone(), torch.zeros_like(wanted), []
    floor = torch.tensor(KEPT).logit()
    while True:
        owed = left.where((taken < wanted)[:, None], -torch.inf)
        among = owed if owed.isfinite().any() else left.where(left >= floor, -torch.inf)
        if not among.isfinite().any():
            break
        tag, region = divmod(int(among.argmax()), odds.shape[1])
        picks.append((tag, region, 0.0 if taken[tag] else FIRST))
        taken[tag] += 1
        left[tag, same[region]] = left[:, rivals[region]] = left[:, region] = -torch.inf
    lacking = (taken == 0).nonzero()[:, 0].tolist()
    return picks + [(tag, int(odds[tag].argmax()), 0.0) for tag in lacking]
