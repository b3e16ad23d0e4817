"""The cascade learns from the mined boxes, and then draws them again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from torch import Tensor

from wsl.core.boxes import Detections, Instances
from wsl.core.collection import PRESENT, UNKNOWN, Collection
from wsl.detectors.cascade.features import can_store, store_views
from wsl.detectors.cascade.model import VIEWS, CascadeModel
from wsl.detectors.cascade.settings import CascadeSettings, Source
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import Start, train_detector
from wsl.detectors.saved import THRESHOLD
from wsl.discovery.feedback import Feedback
from wsl.discovery.objects.stages import Mined
from wsl.discovery.redrawing import averaged, redrawn, settled, snapped
from wsl.discovery.settings import for_redrawing
from wsl.discovery.streaming import seen_in
from wsl.engine.run import Run

TYPICAL_SCORE = 0.7  # of a tag's best box. From here up, a box teaches at full weight
MISSED = 0.7  # a tagged photo may hold more objects, so its background weighs so much less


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
        photos, counts = self.collection.photos, self.collection.min_objects()
        corrected, images = self.feedback.corrected, list(mined.outlines)
        open_ones = [i for i in range(len(photos)) if counts[i].any() and i not in corrected]
        outlines = {} if self.feedback.boxed else mined.outlines  # the user's edges beat SAM's
        found, history = self.feedback.obeyed(mined.boxes, len(photos)), []
        if not (rounds and open_ones):
            return found
        for number in range(rounds):
            settings, name = for_redrawing(self.settings, number), f"redrawing{number + 1}"
            model = self._trained(found, images, settings, name, "cuts")
            self.start = replace(self.start, model=model, layout=model.layout)
            stored = can_store(model.layout, photos)
            history.append(self._redrawn(model, stored, found, open_ones, outlines))
            found, images = self._with(found, open_ones, history[-1]), list(range(len(photos)))
            if not stored:
                break
        means = averaged(history, len(self.collection.classes))
        return self._with(found, open_ones, map(settled, means, counts[open_ones], strict=True))

    def detector(self, found: Detections) -> CascadeModel:
        """At the default threshold it finds as many boxes as `found` has there."""
        images = list(range(len(self.collection.photos)))
        source: Source = "both" if self.start.layout else "crops"
        return self._trained(found, images, self.settings, "cascade", source, THRESHOLD)

    def _redrawn(
        self,
        model: CascadeModel,
        stored: bool,
        found: Detections,
        images: list[int],
        outlines: dict[int, Tensor],
    ) -> list[Instances]:
        run, collection, layout = self.run, self.collection, model.layout
        photos, counts, drawn = collection.photos, collection.min_objects(), []
        earlier = Instances.split(found, len(photos))
        with run.stage("redrawing"):
            stores = {VIEWS: store_views(run, model.features, layout, photos)} if stored else {}
            seen = seen_in(run, model, collection, images, stores)
            for image, own in zip(images, seen, strict=True):
                boxes = redrawn(earlier[image], own, counts[image])
                cell = model.features.stride * layout.pixel(photos[image])
                drawn.append(snapped(boxes, outlines.get(image, boxes.box[:0]), cell))
        return drawn

    def _with(self, found: Detections, images: list[int], drawn: Iterable[Instances]) -> Detections:
        boxes = Instances.split(found, len(self.collection.photos))
        for image, own in zip(images, drawn, strict=True):
            boxes[image] = own
        return self.feedback.obeyed(Instances.join(boxes), len(boxes))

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
        boxed = self.feedback.boxed
        checked = [place for place, image in enumerate(images) if image in boxed]
        unknown = (part.labels == UNKNOWN) + MISSED * (part.labels == PRESENT)
        unknown[checked] = unknown[checked].floor()
        targets = Targets(part.in_pixels(weighted), None, unknown, checked, sure / TYPICAL_SCORE)
        return train_detector(
            self.run, part.photos, part.classes, targets, settings, self.start, name, source
        )
