"""How what the detector sees in each round becomes the photos' boxes, in fractions."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torchvision.ops import batched_nms

from wsl.core.boxes import TINY, Instances, paired_iou
from wsl.discovery.objects.selection import MAX_RIVAL_IOU
from wsl.discovery.streaming import counted

EARLIER_SHARE = 0.15  # of a redrawn box's score comes from the box that it replaces
BEATEN = 0.5  # of its score is left to a box where another class has a better one
SAME_BOX, MAX_IOU = 0.5, 0.45  # the IoU from which two boxes are averaged, or one is dropped


def redrawn(earlier: Instances, seen: Instances, counts: torch.Tensor) -> Instances:
    """A photo's boxes, from its `earlier` ones and what a detector has `seen` of its tags.

    The detector finds what was missed and drops what fits no other photo, while the earlier boxes
    have the tighter edges. `counts` is the smallest number of each class's objects.
    """
    iou, row = seen.iou(earlier).max(dim=1)
    matched = iou > SAME_BOX
    box = torch.cat([seen.box.lerp(earlier.box[row], matched[:, None] / 2), earlier.box])
    score = seen.score.lerp(earlier.score[row] * matched, EARLIER_SHARE)
    score, label = (
        torch.cat([score, EARLIER_SHARE * earlier.score]),
        torch.cat([seen.label, earlier.label]),
    )
    return counted(Instances(label, box, score)[batched_nms(box, score, label, MAX_IOU)], counts)


def snapped(boxes: Instances, outlines: torch.Tensor, cell: torch.Tensor) -> Instances:
    """A box is replaced by an outline whose sides all lie within half a `cell` of its own.

    The detector sees nothing finer, and errs on the large side. Over rounds that adds up, which
    costs small objects most.
    """
    if not len(outlines):
        return boxes
    distance, row = ((boxes.box[:, None] - outlines).abs() / cell.repeat(2)).amax(dim=2).min(dim=1)
    near = (distance < 1 / 2) & (paired_iou(boxes.box, outlines[row]) > MAX_IOU)
    return replace(boxes, box=outlines[row].where(near[:, None], boxes.box))


def averaged(rounds: Sequence[Sequence[Instances]], classes: int) -> list[Instances]:
    """The last round's boxes, best first, each averaged with itself in all rounds.

    A detector that learns its own boxes grows as sure of the poor ones as of the good, so earlier
    rounds rank them better. But only the last knows how sure a class has become, so each class
    keeps the sum of its scores.
    """
    means = [_mean(photo) for photo in zip(*rounds, strict=True)]
    last, mean = (
        torch.zeros(classes).index_add(0, found.label, found.score)
        for found in (Instances.join(rounds[-1]), Instances.join(means))
    )
    gain = last / mean.clamp(min=TINY)
    return [replace(m, score=(m.score * gain[m.label]).clamp(max=1)).best_first() for m in means]


def _mean(rounds: Sequence[Instances]) -> Instances:
    """A round that lacks a box gives it the score 0."""
    last, boxes, scores = rounds[-1], [], []
    for earlier in rounds:
        iou, row = last.iou(earlier).max(dim=1)
        boxes.append(earlier.box[row].where(iou[:, None] > SAME_BOX, last.box))
        scores.append(earlier.score[row] * (iou > SAME_BOX))
    return Instances(last.label, torch.stack(boxes).mean(dim=0), torch.stack(scores).mean(dim=0))


def settled(boxes: Instances, counts: torch.Tensor) -> Instances:
    """Beyond their `counts`, classes compete for the boxes, which come best first. This waits for
    the last round, since the others mend wrong names only as long as the right one is on offer."""
    beaten = (paired_iou(boxes.box[:, None], boxes.box) > MAX_RIVAL_IOU).tril(-1).any(dim=1)
    beaten &= boxes.rank() >= counts[boxes.label]
    return replace(boxes, score=boxes.score.where(~beaten, BEATEN * boxes.score))
