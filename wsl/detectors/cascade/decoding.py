"""From a view's candidates to its final boxes. Shapes are fixed, so that it runs in ONNX too."""

import torch
from torch import Tensor

from wsl.core.boxes import TINY, volume
from wsl.core.padding import NO_LABEL
from wsl.detectors.cascade.layout import OVERLAP
from wsl.detectors.cascade.network import pick
from wsl.detectors.suppression import rivalry, survivors
from wsl.engine.batches import Batch

MAX_IOU = 0.5  # of two boxes of one class
PASSES = 4  # of suppression. Only a longer chain of overlaps differs from greedy NMS
MIN_CANDIDATES = 300  # pairs of a box and a class, so that a few boxes can each name several
MAX_BOXES = 500  # of a view
MAX_TILED_BOXES = 20_000  # of a photo; suppression takes the square of their number
MIN_SCORE = 0.02  # before calibration; lower ones add nothing to AP
EDGE = 0.01  # of a tile. A box that ends this near to an inner edge was cut by it
MIN_COARSE_SIZE = OVERLAP / 10  # of a coarse tile. The finer level saw a smaller box better


def final_boxes(scores: Tensor, boxes: Tensor) -> Batch:
    """The padded `label`, `box` and `score` of each view, best first.

    After suppression, a kept box becomes the mean of those that it overlaps, weighted by their
    scores and overlaps (Gidaris and Komodakis 2015).
    """
    _, count, classes = scores.shape
    score, pair = scores.flatten(1).topk(min(max(count, MIN_CANDIDATES), count * classes))
    label, box = pair % classes, pick(boxes, pair // classes).clamp(0, 1)
    overlap = rivalry(label, box, MAX_IOU)
    kept = survivors(overlap, (score >= MIN_SCORE) & (volume(box) > 0), PASSES)
    votes = (overlap * score[:, None]).square()
    score, best = (score * kept).topk(min(MAX_BOXES, score.shape[1]))
    weight = pick(votes, best)
    return {
        "label": torch.where(score > 0, label.gather(1, best), NO_LABEL),
        "box": (weight @ box / weight.sum(dim=2, keepdim=True).clamp(min=TINY)).clamp(0, 1),
        "score": score,
    }


def seen_whole(boxes: Tensor, window: Tensor, extent: Tensor, tile: int) -> Tensor:
    """Which of the (tiles, boxes, 4) no other tile sees better. `window` and the photo's `extent`
    are (tiles, 4), in pixels."""
    inner = torch.cat([window[:, :2] > 0, window[:, 2:] < extent[:, 2:]], dim=1)
    touches = torch.cat([boxes[..., :2] < EDGE, boxes[..., 2:] > 1 - EDGE], dim=2)
    coarse = window[:, 2:3] - window[:, :1] > tile
    tiny = volume(boxes) < MIN_COARSE_SIZE**2
    return ~(touches & inner[:, None]).any(dim=2) & ~(coarse & tiny)


def in_photo(boxes: Tensor, window: Tensor, extent: Tensor) -> Tensor:
    """From fractions of views to fractions of their photos."""
    corner, sides = window[:, :2], window[:, 2:] - window[:, :2]
    pixels = boxes * sides.repeat(1, 2)[:, None] + corner.repeat(1, 2)[:, None]
    return (pixels / extent[:, None]).clamp(0, 1)


def calibrated(score: Tensor, midpoint: float) -> Tensor:
    """Scales the odds so that `midpoint` becomes 0.5."""
    raised = score * (1 - midpoint)
    return raised / (raised + (1 - score) * midpoint)
