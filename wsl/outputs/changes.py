"""What corrections changed: in their own photos, and in the others."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wsl.core.boxes import Detections, paired_iou
from wsl.core.collection import Collection
from wsl.data.corrections import Corrections
from wsl.data.edits import WHOLE_ROUNDING
from wsl.outputs.summary import MAX_ROWS
from wsl.outputs.tables import aligned

MIN_MOVED_IOU = 0.05  # a face is about a tenth of its animal
MIN_RELABELLED_IOU = 0.5
# Training again shifts every box a little. From this overlap up, it is the same box.
MIN_SAME_IOU = 0.75
BY_THE_USER = ("kept", "moved", "relabelled", "added", "deleted")
BY_TRAINING = ("kept", "moved", "relabelled", "appeared", "vanished")
UNKNOWN_RUN = (
    "What changed in the other photos is not known, since the earlier run's boxes are not at hand."
)


@dataclass(frozen=True)
class Comparison:
    """`counts` is (classes, fates): how many of the boxes of some photos met each fate."""

    photos: str
    fates: tuple[str, ...]
    classes: list[str]
    counts: Tensor

    def sentence(self) -> str:
        totals = zip(self.counts.sum(dim=0).tolist(), self.fates, strict=True)
        fates = ", ".join(f"{count} {fate}" for count, fate in totals if count)
        return f"Boxes in {self.photos}: {fates or 'none'}."

    def rows(self) -> list[list[object]]:
        """Of the classes that have a box, those that changed most first."""
        order = self.counts[:, 1:].sum(dim=1).argsort(descending=True, stable=True).tolist()
        return [[self.classes[k], *self.counts[k].tolist()] for k in order if self.counts[k].any()]


@dataclass(frozen=True)
class Changes:
    sentences: list[str]
    comparisons: list[Comparison]

    @staticmethod
    def of(
        corrections: Corrections, found: Detections, collection: Collection, threshold: float
    ) -> Changes:
        """In the other photos, the boxes that count are those that a report shows at first."""
        original, classes = corrections.original, collection.classes
        before = original.under(classes)
        corrected = torch.zeros_like(original.covered).index_fill(0, corrections.images, True)
        own, others = original.covered & corrected, original.covered & ~corrected
        comparisons = []
        if own.any():
            after = corrections.within(collection)
            counts = _fates(before[own[before.image]], after[own[after.image]], len(classes), 1)
            photos = _some_of(int(own.sum()), int(corrected.sum()), "corrected")
            comparisons.append(Comparison(photos, BY_THE_USER, classes, counts))
        if others.any():
            after = found[found.score >= original.threshold]
            shown = (_shown(boxes[others[boxes.image]], threshold) for boxes in (before, after))
            counts = _fates(next(shown), next(shown), len(classes), MIN_SAME_IOU)
            photos = _some_of(int(others.sum()), int((~corrected).sum()), "other")
            comparisons.append(Comparison(photos, BY_TRAINING, classes, counts))
        sentences = [f"Used {corrections.summary()}.", *(one.sentence() for one in comparisons)]
        unknown = [] if others.any() or corrected.all() else [UNKNOWN_RUN]
        return Changes(sentences + unknown, comparisons)

    def text(self) -> str:
        """For the log, with the last comparison class by class."""
        tables = [aligned(("class", *c.fates), c.rows()[:MAX_ROWS]) for c in self.comparisons[-1:]]
        spoken = len(self.comparisons) + 1
        return "\n".join([*self.sentences[:spoken], *tables, *self.sentences[spoken:]])


def _some_of(known: int, total: int, kind: str) -> str:
    photos = f"the {total} {kind} photos" if total > 1 else f"the {kind} photo"
    return photos if known == total else f"{known} of {photos}"


def _shown(found: Detections, threshold: float) -> Detections:
    """Those from the threshold up, and each class's best in a photo."""
    found = Detections(found.image, found.label, found.box, found.score)
    best = found.best()[0]
    return Detections.join([found[found.score >= threshold], best[best.score < threshold]])


def _fates(before: Detections, after: Detections, classes: int, min_same_iou: float) -> Tensor:
    """(classes, fates). A relabelled box counts for its new class."""
    old, new, iou = _partners(before, after)
    alike = before.label[old] == after.label[new]
    rounded = ((before.box[old] - after.box[new]).abs() <= WHOLE_ROUNDING).all(dim=1)
    same, label = rounded | (iou >= min_same_iou), after.label[new]

    def others(boxes: Detections, paired: Tensor) -> Tensor:
        return boxes.label[torch.ones(len(boxes), dtype=torch.bool).index_fill(0, paired, False)]

    paired = label[alike & same], label[alike & ~same], label[~alike]
    groups = (*paired, others(after, new), others(before, old))
    return torch.stack([group.bincount(minlength=classes) for group in groups], dim=1)


def _partners(before: Detections, after: Detections) -> tuple[Tensor, Tensor, Tensor]:
    """Rows of each that are one object, and their overlap. The closest pairs are taken first."""
    image, order = after.image.sort(stable=True)
    first, last = (torch.searchsorted(image, before.image, right=side) for side in (False, True))
    old = torch.repeat_interleave(counts := last - first)
    new = order[torch.arange(len(old)) + (last - counts.cumsum(0))[old]]
    iou = paired_iou(before.box[old], after.box[new])
    alike = before.label[old] == after.label[new]
    near = (iou >= torch.where(alike, MIN_MOVED_IOU, MIN_RELABELLED_IOU)).nonzero()[:, 0]
    # Of two classes on one object, each keeps its own box.
    near = near[(iou + alike * MIN_RELABELLED_IOU)[near].argsort(descending=True, stable=True)]
    olds, news, chosen = set(), set(), []
    for pair, a, b in zip(near.tolist(), old[near].tolist(), new[near].tolist(), strict=True):
        if a not in olds and b not in news:
            olds.add(a)
            news.add(b)
            chosen.append(pair)
    return old[chosen], new[chosen], iou[chosen]
