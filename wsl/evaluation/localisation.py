"""How often boxes hit true objects in images whose tags are known."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wsl.core.boxes import Detections, Truth, paired_iou

MIN_IOU = 0.5  # from which a box counts as correct, as in PASCAL VOC


def overlaps(found: Detections, truth: Truth) -> tuple[Tensor, Tensor]:
    """Each found box's largest IoU with a true box of its image and class, and that box's row.

    Where there is no such box, they are 0 and -1.
    """
    iou, row = torch.zeros(len(found), dtype=torch.float64), torch.full((len(found),), -1)
    pairs, order = truth.pairs().sort(stable=True)
    place, end = (torch.searchsorted(pairs, found.pairs(), right=side) for side in (False, True))
    going = torch.arange(len(found))
    while len(going := going[place[going] < end[going]]):  # each meets its next true box
        theirs = order[place[going]]
        overlap = paired_iou(found.box[going].double(), truth.box[theirs].double())
        better = (overlap > iou[going]) | (row[going] < 0)
        iou[going[better]], row[going[better]] = overlap[better], theirs[better]
        place[going] += 1
    return iou, row


def corloc(found: Detections, truth: Truth) -> dict[int, float]:
    """For each class, the share of its images in which the top box hits any box of the class.

    An image counts if it holds an instance that is not ignored.
    """
    top, counted = found.best()[0], truth[~truth.ignore]
    hit = torch.isin(counted.pairs(), top.pairs()[overlaps(top, truth)[0] >= MIN_IOU])
    result = {}
    for label in counted.label.unique().tolist():
        own = counted.label == label
        result[label] = len(counted.image[own & hit].unique()) / len(counted.image[own].unique())
    return result


def proposal_recall(boxes: Sequence[Tensor], truth: Truth) -> float:
    """The share of true objects, ignored ones aside, that some proposal of their image hits."""
    counted = truth[~truth.ignore]
    pairs = zip(boxes, counted.rows_by_image(len(boxes)), strict=True)
    best = torch.cat([paired_iou(counted.box[rows, None], bag).amax(dim=1) for bag, rows in pairs])
    return (best >= MIN_IOU).float().mean().item()
