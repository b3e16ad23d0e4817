"""What a user said about the boxes, and how later boxes are held to it. All is in fractions."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from wsl.core.boxes import TINY, Detections, Instances
from wsl.core.evidence import Answers

SAME_BOX = 0.6  # the IoU from which a box is the one that was called wrong
SAME_OBJECT = 0.45  # and that from which a box that was called right replaces it
CLICKED = 0.9  # the least score of a clicked object's box
CLICK_SPREAD = 0.3  # of a box's sides: how far from an object's middle people click


@dataclass(frozen=True)
class Feedback:
    """`corrected` has all the boxes of some photos, and `answers` single ones of others."""

    corrected: dict[int, Instances] = field(default_factory=dict)
    answers: Answers = field(default_factory=Answers.none)

    @property
    def images(self) -> list[int]:
        answered = Detections.join(list(vars(self.answers).values())).image.tolist()
        return sorted({*self.corrected, *answered})

    def among(self, sample: list[int]) -> Feedback:
        """With photos numbered by their place in a sorted sample, which holds all `images`."""
        answers = Answers(*(part.among(sample) for part in vars(self.answers).values()))
        places = {image: place for place, image in enumerate(sample)}
        return Feedback({places[image]: own for image, own in self.corrected.items()}, answers)

    @property
    def boxed(self) -> set[int]:
        """The corrected photos that still have a box."""
        return {image for image, own in self.corrected.items() if len(own.box)}

    def obeyed(self, found: Detections, photos: int) -> Detections:
        """`found` is in the order of its collection's `photos`, and so is the result."""
        boxes = Instances.split(found, photos)
        said = [Instances.split(part.by_image(), photos) for part in vars(self.answers).values()]
        for image in self.images:
            right, wrong, clicks = (part[image] for part in said)
            own = _without(boxes[image], wrong)
            for row in torch.arange(len(clicks.box))[:, None]:
                own = _with(own, _clicked(own, clicks[row], found))
            boxes[image] = self.corrected.get(image, _with(own, right))
        return Instances.join(boxes).by_image()


def centrality(boxes: Tensor, point: Tensor) -> Tensor:
    """From 1 where the point is a box's middle, down to 0 where it lies outside."""
    low, high = boxes.chunk(2, dim=-1)
    offset = (point - (low + high) / 2).abs() / (high - low).clamp(min=TINY)
    return (-(offset / CLICK_SPREAD).square().sum(dim=-1) / 2).exp() * (offset <= 0.5).all(dim=-1)


def _without(boxes: Instances, wrong: Instances) -> Instances:
    """A tag whose every box is wrong keeps them, with the score 0."""
    refused = (boxes.iou(wrong) > SAME_BOX).any(dim=1)
    needed = ~torch.isin(boxes.label, boxes.label[~refused])
    return replace(boxes, score=boxes.score * ~refused)[~refused | needed]


def _with(boxes: Instances, given: Instances) -> Instances:
    replaced = (boxes.iou(given) > SAME_OBJECT).any(dim=1)
    replaced |= (boxes.score == 0) & torch.isin(boxes.label, given.label)
    both = Instances.join([given, boxes[~replaced]])
    return Instances(both.label, both.box, both.score)


def _clicked(boxes: Instances, click: Instances, everyones: Detections) -> Instances:
    """The best box at one click, or else one of its class's usual size."""
    fit = boxes.score * (boxes.label == click.label) * centrality(boxes.box, click.box[0, :2])
    if fit.any():
        box = boxes.box[fit.argmax(), None]
    else:
        usual = everyones.box[everyones.label == click.label]
        half = (usual[:, 2:] - usual[:, :2]).median(dim=0).values / 2
        box = (click.box + torch.cat([-half, half])).clamp(0, 1)
    return Instances(click.label, box, torch.tensor([CLICKED]))
