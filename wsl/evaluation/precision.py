"""Average precision as the PASCAL VOC devkit and as COCO define it."""

import contextlib
import io
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_area, box_convert

from wsl.core.boxes import Boxes, Detections, Truth
from wsl.evaluation.localisation import HIT, overlaps


@dataclass(frozen=True)
class Curve:
    """Precision and recall after each detection of one class, best first."""

    precision: Tensor
    recall: Tensor

    def eleven_point(self) -> float:
        """VOC2007's AP: the mean of the best precision at recalls of at least 0, 0.1, ..., 1."""
        levels = torch.arange(11, dtype=torch.float64) / 10
        return self._envelope()[torch.searchsorted(self.recall, levels)].mean().item()

    def all_point(self) -> float:
        """The AP of VOC2010 and later: the area under the curve's upper envelope."""
        steps = self.recall.diff(prepend=self.recall.new_zeros(1))
        return (self._envelope()[:-1] * steps).sum().item()

    def _envelope(self) -> Tensor:
        padded = torch.cat([self.precision, self.precision.new_zeros(1)])
        return padded.flip(0).cummax(dim=0).values.flip(0)


def voc_curves(found: Detections, truth: Truth) -> dict[int, Curve]:
    """A detection goes to the true box it overlaps most. If that one is difficult, the detection
    does not count at all, and if a better detection has it already, it is a false positive."""
    ranked = found[found.score.argsort(descending=True, stable=True)]
    iou, row = overlaps(ranked, truth)
    hits = (iou >= HIT).nonzero()[:, 0]
    correct, counts = torch.zeros(len(ranked)).bool(), torch.ones(len(ranked)).bool()
    correct[hits[np.unique(row[hits].numpy(), return_index=True)[1]]] = True
    counts[hits] = ~truth.ignore[row[hits]]
    labels, totals = truth.label[~truth.ignore].unique(return_counts=True)
    curves = {}
    for label, total in zip(labels.tolist(), totals.tolist(), strict=True):
        so_far = correct[counts & (ranked.label == label)].double().cumsum(dim=0)
        curves[label] = Curve(so_far / torch.arange(1, len(so_far) + 1), so_far / total)
    return curves


def coco_ap(found: Detections, truth: Truth, images: int) -> dict[str, float]:
    """AP over IoU 0.5 to 0.95, and at 0.5 and 0.75, by pycocotools. Ignored boxes are crowds."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def dataset(boxes: Boxes, **extra: Tensor) -> COCO:
        columns = {
            "id": torch.arange(1, len(boxes) + 1),
            "image_id": boxes.image,
            "category_id": boxes.label,
            "bbox": box_convert(boxes.box, "xyxy", "xywh"),
            "area": box_area(boxes.box),
            **extra,
        }
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in range(images)],
            "categories": [{"id": label} for label in truth.label.unique().tolist()],
            "annotations": [dict(zip(columns, row, strict=True)) for row in rows],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(
            dataset(truth, iscrowd=truth.ignore.int()), dataset(found, score=found.score), "bbox"
        )
        scorer.params.areaRng, scorer.params.areaRngLbl = [[0, 1e10]], ["all"]
        scorer.params.maxDets = [100]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"]  # by IoU first; -1 for a class with nothing to find
    parts = {"coco/ap": precision, "coco/ap50": precision[0], "coco/ap75": precision[5]}
    return {name: float(part[part >= 0].mean()) for name, part in parts.items()}
