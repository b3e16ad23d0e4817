"""How often boxes hit true objects in images whose tags are known."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wsl.core.boxes import Detections, Truth, paired_iou

HIT = 0.5  # the IoU from which a box counts as correct


def overlaps(found: Detections, truth: Truth) -> tuple[Tensor, Tensor]:
    """Each found box's largest IoU with a true box of its image and class, and that box's row.

    Where there is no such box, they are 0 and -1.
    """
    iou, row = torch.zeros(len(found), dtype=torch.float64), torch.full((len(found),), -1)
    images = int(torch.cat([found.image, truth.image, torch.tensor([0])]).max()) + 1
    for ours, theirs in zip(found.rows_by_image(images), truth.rows_by_image(images), strict=True):
        if len(ours) and len(theirs):
            table = paired_iou(
                found.box[ours, None].double(), truth.box[theirs].double()
            ).nan_to_num()
            table[found.label[ours, None] != truth.label[theirs]] = -1
            best, column = table.max(dim=1)
            iou[ours], row[ours] = best.clamp(min=0), torch.where(best < 0, -1, theirs[column])
    return iou, row


def corloc(found: Detections, truth: Truth) -> dict[int, float]:
    """For each class, the share of its images in which the top box hits any box of the class.

    An image counts if it holds an instance that is not ignored.
    """
    ranked = found[found.score.argsort(descending=True, stable=True)]
    hit = (overlaps(ranked, truth)[0] >= HIT).tolist()
    top: dict[tuple[int, int], bool] = {}
    for image, label, correct in zip(
        ranked.image.tolist(), ranked.label.tolist(), hit, strict=True
    ):
        top.setdefault((image, label), correct)
    counted, result = truth[~truth.ignore], {}
    for label in counted.label.unique().tolist():
        images = counted.image[counted.label == label].unique().tolist()
        result[label] = sum(top.get((image, label), False) for image in images) / len(images)
    return result


def proposal_recall(boxes: Sequence[Tensor], truth: Truth) -> float:
    """The share of true objects, ignored ones aside, that some proposal of their image hits."""
    counted = truth[~truth.ignore]
    pairs = zip(boxes, counted.rows_by_image(len(boxes)), strict=True)
    best = torch.cat([paired_iou(counted.box[rows, None], bag).amax(dim=1) for bag, rows in pairs])
    return (best >= HIT).float().mean().item()
