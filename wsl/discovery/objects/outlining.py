"""SAM's masks for the guesses, from the same pass of its encoder as its own objects."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import nms

from wsl.core.boxes import Instances
from wsl.core.collection import Photo
from wsl.core.files import fingerprint
from wsl.core.padding import pad_to_power_of_two
from wsl.data.store import Record
from wsl.engine.batches import Batch, Loaded, map_batches
from wsl.regions.extractor import Sample
from wsl.regions.objects import Objects, as_regions
from wsl.regions.sam import Embedding

MAX_GUESSES, SAME_GUESS = 8, 0.8  # of a photo, and the IoU from which two count as one
GUESS_STEPS = 512  # guesses are rounded to so many along a side, so that like ones share a record
PREFIX = "outline "  # of the columns that are not stored with the objects


class Outliner(Objects):
    """`boxes` are each photo's distinct guesses, and `keys` name a photo together with those."""

    def __init__(
        self, dtype: torch.dtype, photos: Sequence[Photo], guesses: Sequence[Instances]
    ) -> None:
        super().__init__(dtype)
        self.photos, self.boxes = photos, [_distinct(own) for own in guesses]
        pairs = zip(photos, self.boxes, strict=True)
        self.keys = [fingerprint(photo.digest, own.tolist()) for photo, own in pairs]
        self.guessed = {p.digest: i for i, p in enumerate(photos) if len(self.boxes[i])}
        self.made: dict[str, Batch] = {}

    def outlines(self, images: Sequence[int], device: torch.device) -> list[Batch]:
        """A region for each guess, and then padding. Only photos whose objects came from the cache
        are encoded here."""
        if left := [image for image in images if self.keys[image] not in self.made]:
            self.prepare()
            made = map_batches(self._prompted, self.to(device)._outline_alone, left, device)
            self.made |= {one.pop("key"): one for one in made}
        return [self.made[self.keys[image]] for image in images]

    def load(self, sample: Sample) -> list[Loaded]:
        image = self.guessed.get(sample.photo.digest)
        return super().load(sample) if image is None else [self._prompted(image)]

    def step(self, batch: Batch) -> Batch:
        embedding = self.sam.embed(batch["pixels"])
        outlines = self._outline(embedding, batch["boxes"]) if "boxes" in batch else {}
        return self.found(embedding) | {PREFIX + name: one for name, one in outlines.items()}

    def merge(self, outputs: list[Loaded]) -> Record:
        (found,) = outputs
        if key := found.pop("key", None):
            names = [name for name in found if name.startswith(PREFIX)]
            self.made[key] = {name.removeprefix(PREFIX): found.pop(name) for name in names}
        return super().merge([found])

    def _prompted(self, image: int) -> Loaded:
        pixels, boxes = self.read(self.photos[image]), pad_to_power_of_two(self.boxes[image])
        return {"pixels": pixels, "boxes": boxes, "key": self.keys[image]}

    def _outline_alone(self, batch: Batch) -> Batch:
        return self._outline(self.sam.embed(batch["pixels"]), batch["boxes"])

    def _outline(self, embedding: Embedding, boxes: Tensor) -> Batch:
        return as_regions(*self.sam.at_boxes(embedding, boxes), torch.zeros_like(boxes[..., :2]))


def _distinct(guesses: Instances) -> Tensor:
    box = guesses.box[nms(guesses.box, guesses.score, SAME_GUESS)[:MAX_GUESSES]]
    low, high = (box * GUESS_STEPS).round().chunk(2, dim=1)
    low = low.clamp(0, GUESS_STEPS - 1)
    return torch.cat([low, high.maximum(low + 1).clamp(max=GUESS_STEPS)], dim=1) / GUESS_STEPS
