"""Boxes that a user corrected, and gives to training on purpose. They are no evaluation truth."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from wsl.core.boxes import Detections, Instances
from wsl.core.collection import PRESENT, UNKNOWN, Collection
from wsl.core.errors import WslError
from wsl.core.names import some_names
from wsl.data.edits import edited
from wsl.data.results import read_all_drawn

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corrections:
    """`boxes` are labelled by their place in `classes`.

    `images` are the corrected photos, in order. One whose boxes were all deleted has none.
    """

    boxes: Detections
    classes: list[str]
    images: Tensor

    @staticmethod
    def read(file: Path, collection: Collection, cache: Path | None = None) -> "Corrections":
        """The photos that someone reviewed, or else changed. In a file that no run gave out, an
        image without a box is not yet looked at. `cache` is where runs recorded their boxes."""
        read, wider = read_all_drawn(file, collection)
        counts = edited(file, read, wider, cache)
        _check_all_found(file, counts, wider, collection)
        boxes, images = read.boxes[counts[read.boxes.image]], counts.nonzero()[:, 0]
        if not len(images) and not len(read.boxes):
            raise WslError(f"{file} has no box in any image of {collection.origin}.")
        log.log(
            logging.INFO if len(images) else logging.WARNING,
            "%s: %d photos count as corrected, %d with every box deleted. %d are unchanged.",
            file,
            len(images),
            len(images) - len(boxes.image.unique()),
            len(read.images) - len(images),
        )
        return Corrections(_checked(file, boxes, read.classes, collection), read.classes, images)

    def within(self, collection: Collection) -> Detections:
        """The boxes under the collection's labels."""
        column = {name: label for label, name in enumerate(collection.classes)}
        labels = torch.tensor([column.get(name, -1) for name in self.classes], dtype=torch.long)
        label = labels[self.boxes.label]
        return replace(self.boxes, label=label)[label >= 0]

    def by_photo(self, collection: Collection) -> dict[int, Instances]:
        """Each corrected photo's boxes, in fractions of it."""
        boxes = self.within(collection).by_image()
        boxes = replace(boxes, box=boxes.box / collection.extents()[boxes.image])
        parts = Instances.split(boxes, len(collection.photos))
        return {image: parts[image] for image in self.images.tolist()}

    def relabelled(self, collection: Collection) -> Collection:
        """A corrected image has the classes of its boxes. A tag left without one is UNKNOWN."""
        boxes, labels = self.within(collection), collection.labels.clone()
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


def _checked(
    file: Path, boxes: Detections, classes: list[str], collection: Collection
) -> Detections:
    """Cut to their photos, with the score 1."""
    used = [classes[label] for label in boxes.label.unique().tolist()]
    if unknown := [name for name in used if name not in collection.classes]:
        raise WslError(
            f"{file} has boxes of {', '.join(unknown)}, which are not among "
            f"the classes: {', '.join(collection.classes[:100])}. Rename them, or add the tags."
        )
    box = torch.minimum(boxes.box.clamp(min=0), collection.extents()[boxes.image])
    if (empty := (box[:, 2:] <= box[:, :2]).any(dim=1)).any():
        name = collection.photos[boxes.image[empty][0]].name
        raise WslError(f"{file}: a box of {name} is empty, or lies outside the image.")
    return replace(boxes, box=box, score=torch.ones(len(box)))
