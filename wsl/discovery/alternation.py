"""The cascade learns from the mined boxes, and then draws them again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torchvision.ops import batched_nms

from wsl.core.boxes import Detections, Instances
from wsl.core.collection import UNKNOWN, Collection
from wsl.detectors.cascade.features import can_store, store_views
from wsl.detectors.cascade.layout import Layout
from wsl.detectors.cascade.model import VIEWS, CascadeModel
from wsl.detectors.cascade.settings import CascadeSettings
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import train_detector
from wsl.detectors.model import Stores
from wsl.discovery.feedback import Feedback
from wsl.discovery.settings import QUICK
from wsl.discovery.streaming import counted, seen_in
from wsl.engine.run import Run
from wsl.regions.backbone import BackboneSpec

TYPICAL_SCORE = 0.7  # of a tag's best box. From here up, a box teaches at full weight
EARLIER_SHARE = 0.3  # of a redrawn box's score comes from the box that it replaces
SAME_BOX, MAX_IOU = 0.5, 0.45  # the IoU from which two boxes are averaged, or one is dropped


@dataclass
class Alternation:
    """Boxes are in fractions of their photos. They always obey the user's `feedback`.

    Redrawing needs the features of every photo's views. So they are stored, and all cascades keep
    the first one's `layout` and learn from cuts of them.
    """

    run: Run
    collection: Collection
    feedback: Feedback
    settings: CascadeSettings
    backbone: BackboneSpec
    init: CascadeModel | None
    keep_classes: bool
    layout: Layout | None = None

    def boxes(self, mined: Detections, sample: Sequence[int], rounds: int) -> Detections:
        """The first cascade learns from the `sample` alone."""
        collection, images = self.collection, list(sample)
        count, counts = len(collection.photos), collection.min_objects()
        found, corrected = self.feedback.obeyed(mined, count), self.feedback.corrected
        open_ones = [i for i in range(count) if counts[i].any() and i not in corrected]
        quick = replace(self.settings, megapixels=QUICK * self.settings.megapixels)
        for number in range(rounds if open_ones else 0):
            boxes = Instances.split(found, count)
            model = self._trained(boxes, images, quick, f"redrawing{number + 1}", cuts=True)
            self.layout = model.layout
            with self.run.stage("redrawing"):
                seen = seen_in(self.run, model, collection, open_ones, self._stored(model))
                for image, own in zip(open_ones, seen, strict=True):
                    boxes[image] = redrawn(boxes[image], own, counts[image])
            found, images = self.feedback.obeyed(Instances.join(boxes), count), list(range(count))
        return found

    def detector(self, found: Detections) -> CascadeModel:
        count = len(self.collection.photos)
        boxes, cuts = Instances.split(found, count), self.layout is not None
        return self._trained(boxes, list(range(count)), self.settings, "cascade", cuts)

    def _stored(self, model: CascadeModel) -> Stores | None:
        photos = self.collection.photos
        if not can_store(model.layout, photos):
            return None
        return {VIEWS: store_views(self.run, model.features, model.layout, photos)}

    def _trained(
        self,
        boxes: list[Instances],
        images: list[int],
        settings: CascadeSettings,
        name: str,
        cuts: bool,
    ) -> CascadeModel:
        part, found = (
            self.collection.with_photos(images),
            Instances.join([boxes[i] for i in images]),
        )
        weighted = replace(found, score=(found.score / TYPICAL_SCORE).clamp(max=1))
        boxed = {image for image, own in self.feedback.corrected.items() if len(own.box)}
        checked = [place for place, image in enumerate(images) if image in boxed]
        targets = Targets(part.in_pixels(weighted), None, part.labels == UNKNOWN, checked)
        start = self.backbone, self.init, name, self.keep_classes, self.layout, cuts
        return train_detector(self.run, part.photos, part.classes, targets, settings, *start)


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
