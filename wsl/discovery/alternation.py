"""The cascade learns from the mined boxes, and then draws them again."""

from dataclasses import dataclass, replace

import torch
from torchvision.ops import batched_nms

from wsl.core.boxes import Detections, Instances, paired_iou
from wsl.core.collection import PRESENT, UNKNOWN, Collection
from wsl.detectors.cascade.features import can_store, store_views
from wsl.detectors.cascade.model import VIEWS, CascadeModel
from wsl.detectors.cascade.settings import CascadeSettings, Source
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import Start, train_detector
from wsl.detectors.saved import THRESHOLD
from wsl.discovery.feedback import Feedback
from wsl.discovery.objects.selection import MAX_RIVAL_IOU
from wsl.discovery.objects.stages import Mined
from wsl.discovery.settings import for_redrawing
from wsl.discovery.streaming import counted, seen_in
from wsl.engine.run import Run

TYPICAL_SCORE = 0.7  # of a tag's best box. From here up, a box teaches at full weight
MISSED = 0.7  # a tagged photo may hold more objects, so its background weighs so much less
EARLIER_SHARE = 0.15  # of a redrawn box's score comes from the box that it replaces
BEATEN = 0.5  # of its score is left to a box where another class has a better one
SAME_BOX, MAX_IOU = 0.5, 0.45  # the IoU from which two boxes are averaged, or one is dropped


@dataclass
class Alternation:
    """Boxes are in fractions of their photos. They always obey the user's `feedback`.

    Redrawing needs the features of every photo's views. They are stored, so that further rounds
    cost no backbone: each goes on from the last one's model, keeps its layout, and learns from
    cuts of those views.
    """

    run: Run
    collection: Collection
    feedback: Feedback
    settings: CascadeSettings
    start: Start

    def boxes(self, mined: Mined, rounds: int) -> Detections:
        """The first round learns from the mined photos alone, and is the only one if the views are
        too many to store."""
        collection, images = self.collection, list(mined.outlines)
        photos, counts = collection.photos, collection.min_objects()
        corrected = self.feedback.corrected
        open_ones = [i for i in range(len(photos)) if counts[i].any() and i not in corrected]
        taught = any(len(own.box) for own in corrected.values())  # where a box's edges belong
        outlines = {} if taught else mined.outlines
        found = self.feedback.obeyed(mined.boxes, len(photos))
        for number in range(rounds if open_ones else 0):
            settings, name = for_redrawing(self.settings, number), f"redrawing{number + 1}"
            model = self._trained(found, images, settings, name, "cuts")
            self.start = replace(self.start, model=model, layout=model.layout)
            boxes, stores = Instances.split(found, len(photos)), {}
            with self.run.stage("redrawing"):
                if can_store(model.layout, photos):
                    stores[VIEWS] = store_views(self.run, model.features, model.layout, photos)
                seen = seen_in(self.run, model, collection, open_ones, stores)
                last = number == rounds - 1 or not stores
                for image, own in zip(open_ones, seen, strict=True):
                    drawn = redrawn(boxes[image], own, counts[image])
                    if image in outlines:
                        cell = model.features.stride * model.layout.pixel(photos[image])
                        drawn = snapped(drawn, outlines[image], cell)
                    boxes[image] = settled(drawn, counts[image]) if last else drawn
            found = self.feedback.obeyed(Instances.join(boxes), len(photos))
            if last:
                break
            images = list(range(len(photos)))
        return found

    def detector(self, found: Detections) -> CascadeModel:
        """At the default threshold it finds as many boxes as `found` has there."""
        images = list(range(len(self.collection.photos)))
        source: Source = "both" if self.start.layout else "crops"
        return self._trained(found, images, self.settings, "cascade", source, THRESHOLD)

    def _trained(
        self,
        found: Detections,
        images: list[int],
        settings: CascadeSettings,
        name: str,
        source: Source,
        sure: float = 0,
    ) -> CascadeModel:
        part, found = self.collection.with_photos(images), found.among(images)
        weighted = replace(found, score=(found.score / TYPICAL_SCORE).clamp(max=1))
        boxed = {image for image, own in self.feedback.corrected.items() if len(own.box)}
        checked = [place for place, image in enumerate(images) if image in boxed]
        unknown = (part.labels == UNKNOWN) + MISSED * (part.labels == PRESENT)
        unknown[checked] = unknown[checked].floor()
        targets = Targets(part.in_pixels(weighted), None, unknown, checked, sure / TYPICAL_SCORE)
        return train_detector(
            self.run, part.photos, part.classes, targets, settings, self.start, name, source
        )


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
    """A box takes the place of an outline whose sides all lie within half a `cell` of its own.

    The detector sees nothing finer, and errs on the large side. Over rounds that adds up, which
    costs small objects most.
    """
    if not len(outlines):
        return boxes
    distance, row = ((boxes.box[:, None] - outlines).abs() / cell.repeat(2)).amax(dim=2).min(dim=1)
    near = (distance < 1 / 2) & (paired_iou(boxes.box, outlines[row]) > MAX_IOU)
    return replace(boxes, box=outlines[row].where(near[:, None], boxes.box))


def settled(boxes: Instances, counts: torch.Tensor) -> Instances:
    """Beyond their `counts`, classes compete for the boxes, which come best first. This waits for
    the last round, since the others mend wrong names only as long as the right one is on offer."""
    beaten = (paired_iou(boxes.box[:, None], boxes.box) > MAX_RIVAL_IOU).tril(-1).any(dim=1)
    beaten &= boxes.rank() >= counts[boxes.label]
    return replace(boxes, score=boxes.score.where(~beaten, BEATEN * boxes.score))
