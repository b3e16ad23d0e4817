"""Non-maximum suppression for a padded batch, without a loop over its images."""

import torch
from torch import Tensor

from wsl.core.boxes import paired_iou
from wsl.core.padding import NO_LABEL, compact
from wsl.engine.batches import Batch


def rivalry(label: Tensor, box: Tensor, max_iou: float) -> Tensor:
    """(images, boxes, boxes): the IoU of two boxes of a class where above `max_iou`, or else 0."""
    overlap = paired_iou(box[:, :, None], box[:, None])
    return overlap * ((overlap > max_iou) & (label[:, :, None] == label[:, None]))


def survivors(overlap: Tensor, real: Tensor, passes: int | None = None) -> Tensor:
    """Which `real` boxes have no rival that is kept and comes earlier: Cluster-NMS (Zheng et al.
    2020). Each pass settles one more link of the longest chain of overlaps, and they end at greedy
    NMS. With a fixed number of `passes`, no step depends on values, as an export needs."""
    beats, kept = overlap.triu(1), real
    for _ in range(passes or real.shape[1]):
        before, kept = kept, real & ((kept.to(beats.dtype)[:, None] @ beats)[:, 0] == 0)
        if passes is None and torch.equal(before, kept):
            break
    return kept


def suppress(label: Tensor, box: Tensor, score: Tensor, max_iou: float) -> Batch:
    """Each image's boxes, best first, without those that overlap a kept better one of their class.

    `label` and `score` are (images, boxes), and `NO_LABEL` marks padding, in the result too.
    """
    score, order = score.sort(dim=1, descending=True, stable=True)
    label, box = label.gather(1, order), box.take_along_dim(order[..., None], dim=1)
    places, real = compact(survivors(rivalry(label, box, max_iou), label != NO_LABEL))
    return {
        "label": label.gather(1, places).where(real, NO_LABEL),
        "box": box.take_along_dim(places[..., None], dim=1),
        "score": score.gather(1, places),
    }
