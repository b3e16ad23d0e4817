"""Boxes that a user corrected, and gives to training on purpose. They are no evaluation truth."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from wsl.core.boxes import Boxes, Detections, Instances
from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Collection
from wsl.core.errors import WslError
from wsl.core.evidence import Answers
from wsl.core.names import some_names
from wsl.data.answers import CLICK, RIGHT_BOX, SHOW_THE_CLASS, WRONG_BOX, WRONG_TAG, Answered
from wsl.data.correction_files import ANSWERS
from wsl.data.edits import edited
from wsl.data.results import read_all_drawn

log = logging.getLogger(__name__)

B = TypeVar("B", bound=Boxes)


@dataclass(frozen=True)
class Corrections:
    """`boxes` and `answered` are in pixels, and labelled by their place in `classes`.

    `images` are the corrected photos, in order. One whose boxes were all deleted has none.
    """

    boxes: Detections
    classes: list[str]
    images: Tensor
    answered: Answered

    @staticmethod
    def read(file: Path, collection: Collection, cache: Path | None = None) -> "Corrections":
        """The photos that someone reviewed, or else changed. In a file that no run gave out, an
        image without a box is not yet looked at. `cache` is where runs recorded their boxes."""
        read, wider = read_all_drawn(file, collection)
        counts = edited(file, read, wider, cache)
        answers = {image: item[ANSWERS] for image, item in read.images.items() if ANSWERS in item}
        answered = Answered.of(answers, read.classes)
        _check_all_found(file, counts.index_fill(0, answered.image, True), wider, collection)
        boxes, images = read.boxes[counts[read.boxes.image]], counts.nonzero()[:, 0]
        if not len(images) and not len(read.boxes) and not answers:
            raise WslError(f"{file} has no box in any image of {collection.origin}.")
        log.log(
            logging.INFO if len(images) or answers else logging.WARNING,
            "%s: %d photos count as corrected, %d with every box deleted. %d are unchanged.",
            file,
            len(images),
            len(images) - len(boxes.image.unique()),
            len(read.images.keys() - answers.keys() - set(images.tolist())),
        )
        try:
            _check_classes("boxes", boxes, read.classes, collection)
            _check_classes("answers", answered, read.classes, collection)
            answered = answered.checked(collection.photos, read.classes)
            return Corrections(_cut(boxes, collection), read.classes, images, answered)
        except WslError as error:
            raise WslError(f"{file}: {error}") from error

    def within(self, collection: Collection) -> Detections:
        """The boxes under the collection's labels."""
        return self._under(self.boxes, collection)

    def answered_within(self, collection: Collection) -> Answered:
        """All the answers, under the collection's labels."""
        return self._under(self.answered, collection)

    def answers(self, collection: Collection) -> Answers:
        """Those about boxes and points. In a corrected photo, its boxes say it all."""
        own = self.answered_within(collection)
        own = own[~torch.isin(own.image, self.images)]
        own = replace(own, box=own.box / collection.extents()[own.image])
        parts = map(own.of_kind, (RIGHT_BOX, WRONG_BOX, CLICK))
        return Answers(*(Detections(p.image, p.label, p.box, torch.ones(len(p))) for p in parts))

    def _under(self, boxes: B, collection: Collection) -> B:
        column = {name: label for label, name in enumerate(collection.classes)}
        labels = torch.tensor([column.get(name, -1) for name in self.classes], dtype=torch.long)
        label = labels[boxes.label]
        return replace(boxes, label=label)[label >= 0]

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
