"""Boxes that a user corrected, and gives to training on purpose. They are no evaluation truth."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from wsl.core.boxes import Detections
from wsl.core.collection import PRESENT, UNKNOWN, Collection
from wsl.core.errors import WslError
from wsl.data.results import read_results


@dataclass(frozen=True)
class Corrections:
    """`boxes` are labelled by their place in `classes`."""

    boxes: Detections
    classes: list[str]

    @staticmethod
    def read(file: Path, collection: Collection) -> "Corrections":
        """An image that the file lists with no box is taken as not yet looked at."""
        boxes, classes = read_results(file, collection, drawn=True)
        if not len(boxes):
            raise WslError(f"{file} has no box in any image of {collection.origin}.")
        used = [classes[label] for label in boxes.label.unique().tolist()]
        if unknown := [name for name in used if name not in collection.classes]:
            raise WslError(
                f"{file} has boxes of {', '.join(unknown)}, which are not among "
                f"the classes: {', '.join(collection.classes[:100])}. Rename them, or add the tags."
            )
        extent = collection.extents()[boxes.image]
        box = torch.minimum(boxes.box.clamp(min=0), extent)
        if (empty := (box[:, 2:] <= box[:, :2]).any(dim=1)).any():
            name = collection.photos[boxes.image[empty][0]].name
            raise WslError(f"{file}: a box of {name} is empty, or lies outside the image.")
        return Corrections(replace(boxes, box=box, score=torch.ones(len(box))), classes)

    def within(self, collection: Collection) -> Detections:
        """The boxes under the collection's labels."""
        column = {name: label for label, name in enumerate(collection.classes)}
        label = torch.tensor([column.get(name, -1) for name in self.classes])[self.boxes.label]
        return replace(self.boxes, label=label)[label >= 0]

    def relabelled(self, collection: Collection) -> Collection:
        """A corrected image has the classes of its boxes. A tag left without one is UNKNOWN."""
        boxes, labels = self.within(collection), collection.labels.clone()
        rows = labels[boxes.image]
        labels[boxes.image] = rows.masked_fill(rows == PRESENT, UNKNOWN)
        labels[boxes.image, boxes.label] = PRESENT
        return replace(collection, labels=labels)
