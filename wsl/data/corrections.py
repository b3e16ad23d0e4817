"""Boxes that a user corrected, and gives to training on purpose. They are no evaluation truth."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from wsl.core.boxes import Boxes, Detections, Instances
from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Collection
from wsl.core.errors import WslError
from wsl.core.evidence import Answers
from wsl.core.names import some_names
from wsl.data.answers import (
    CLICK,
    KINDS,
    MISSING_TAG,
    RIGHT_BOX,
    SHOW_THE_CLASS,
    WRONG_BOX,
    WRONG_TAG,
    Answered,
)
from wsl.data.correction_files import ANSWERS
from wsl.data.edits import edited, original_of
from wsl.data.exported import Original, renumbered
from wsl.data.results import read_all_drawn

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corrections:
    """`boxes` and `answered` are in pixels, and labelled by their place in `classes`.

    `images` are the corrected photos, in order. One whose boxes were all deleted has none.
    `original` has the boxes of the run that they came from, as far as those are known.
    """

    boxes: Detections
    classes: list[str]
    images: Tensor
    answered: Answered
    original: Original

    @staticmethod
    def read(file: Path, collection: Collection, cache: Path | None = None) -> Corrections:
        """The photos that someone reviewed, or else changed. In a file that no run gave out, an
        image without a box is not yet looked at. `cache` is where runs recorded their boxes."""
        read, wider = read_all_drawn(file, collection)
        original = original_of(file, read, wider, cache)
        counts = edited(file, read, wider, original)
        answers = {image: item[ANSWERS] for image, item in read.images.items() if ANSWERS in item}
        answered = Answered.of(answers, read.classes)
        _check_all_found(file, counts.index_fill(0, answered.image, True), wider, collection)
        boxes, images = read.boxes[counts[read.boxes.image]], counts.nonzero()[:, 0]
        if not len(images) and not len(read.boxes) and not answers:
            raise WslError(f"{file} has no box in any image of {collection.origin}.")
        if len(images) or not answers:
            log.log(
                logging.INFO if len(images) else logging.WARNING,
                "%s: %d photos count as corrected, %d with every box deleted. %d are unchanged.",
                file,
                len(images),
                len(images) - len(boxes.image.unique()),
                len(read.images.keys() - answers.keys() - set(images.tolist())),
            )
        try:
            _check_classes("boxes", boxes, read.classes, collection)
            _check_classes("answers", answered, read.classes, collection)
            answered.check_consistent(collection.photos, read.classes)
            boxes = _cut(boxes, collection)
        except WslError as error:
            raise WslError(f"{file}: {error}") from error
        if answers:
            log.info("%s: it has %s.", file, _answers_text(answered))
        count = len(collection.photos)
        known = original.boxes[original.boxes.image < count]
        original = replace(original, boxes=known, covered=original.covered[:count])
        return Corrections(boxes, read.classes, images, answered, original)

    def summary(self) -> str:
        """What training is given."""
        photos = _counted(len(self.images), "corrected photo", "s")
        text = f"{photos} with {_counted(len(self.boxes), 'box', 'es')}"
        answers = self._standing(self.answered)
        if not len(answers):
            return text
        return f"{text}, and " * bool(len(self.images)) + _answers_text(answers)

    def within(self, collection: Collection) -> Detections:
        """The boxes under the collection's labels."""
        return renumbered(self.boxes, self.classes, collection.classes)

    def answered_within(self, collection: Collection) -> Answered:
        """All the answers, under the collection's labels."""
        return renumbered(self.answered, self.classes, collection.classes)

    def answers(self, collection: Collection) -> Answers:
        """Those about boxes and points, outside the corrected photos."""
        own = self._standing(self.answered_within(collection))
        own = replace(own, box=own.box / collection.extents()[own.image])
        parts = map(own.of_kind, (RIGHT_BOX, WRONG_BOX, CLICK))
        return Answers(*(Detections(p.image, p.label, p.box, torch.ones(len(p))) for p in parts))

    def _standing(self, answered: Answered) -> Answered:
        """A corrected photo's boxes say all that answers about boxes and points could."""
        of_tags = (answered.kind == WRONG_TAG) | (answered.kind == MISSING_TAG)
        return answered[of_tags | ~torch.isin(answered.image, self.images)]

    def by_photo(self, collection: Collection) -> dict[int, Instances]:
        """Each corrected photo's boxes, in fractions of it."""
        boxes = self.within(collection).by_image()
        boxes = replace(boxes, box=boxes.box / collection.extents()[boxes.image])
        parts = Instances.split(boxes, len(collection.photos))
        return {image: parts[image] for image in self.images.tolist()}

    def relabelled(self, collection: Collection) -> Collection:
        """Answers add and remove tags. Then a corrected image has the classes of its boxes, and
        a tag left without one is UNKNOWN."""
        boxes, labels = self.within(collection), collection.labels.clone()
        answered = self.answered_within(collection)
        for kinds, value in (((WRONG_TAG,), ABSENT), (SHOW_THE_CLASS, PRESENT)):
            own = answered.of_kind(*kinds)
            labels[own.image, own.label] = value
        rows = labels[self.images]
        labels[self.images] = rows.masked_fill(rows == PRESENT, UNKNOWN)
        labels[boxes.image, boxes.label] = PRESENT
        return replace(collection, labels=labels)


def _answers_text(answered: Answered) -> str:
    counts = zip(KINDS, answered.kind.bincount(minlength=len(KINDS)).tolist(), strict=True)
    parts = (_counted(n, kind, "es" if kind.endswith("x") else "s") for kind, n in counts if n)
    return f"{_counted(len(answered), 'answer', 's')} ({', '.join(parts)})"


def _counted(count: int, noun: str, ending: str) -> str:
    return f"{count} {noun}{'' if count == 1 else ending}"


def _check_all_found(file: Path, counts: Tensor, wider: Collection, collection: Collection) -> None:
    """An image that the collection lacks may be passed over only if nobody corrected it."""
    first = len(collection.photos)
    strangers = zip(wider.photos[first:], counts[first:].tolist(), strict=True)
    if lost := [photo.name for photo, counted in strangers if counted]:
        raise WslError(
            f"{file}: {len(lost)} of its {int(counts.sum())} corrected images match no photo of "
            f"{collection.origin}: {some_names(lost)}.\n"
            "Add those photos to the data, give them the names that they have there, or take "
            "them out of the file."
        )


def _check_classes(what: str, boxes: Boxes, classes: list[str], collection: Collection) -> None:
    used = [classes[label] for label in boxes.label.unique().tolist()]
    if unknown := [name for name in used if name not in collection.classes]:
        raise WslError(
            f"it has {what} of {', '.join(unknown)}, which are not among "
            f"the classes: {', '.join(collection.classes[:100])}. Rename them, or add the tags."
        )


def _cut(boxes: Detections, collection: Collection) -> Detections:
    """To their photos, with the score 1."""
    box = torch.minimum(boxes.box.clamp(min=0), collection.extents()[boxes.image])
    if (empty := (box[:, 2:] <= box[:, :2]).any(dim=1)).any():
        name = collection.photos[boxes.image[empty][0]].name
        raise WslError(f"a box of {name} is empty, or lies outside the image.")
    return replace(boxes, box=box, score=torch.ones(len(box)))
