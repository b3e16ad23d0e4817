"""Photos and their weak labels: all that training may know."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor

from wsl.core.boxes import Detections
from wsl.core.errors import WslError
from wsl.core.files import fingerprint, tensor_digest

PRESENT, ABSENT, UNKNOWN = 1, 0, -1


@dataclass(frozen=True)
class Photo:
    """One image file. The size is that of the upright image, and `digest` is of its bytes.

    `sketch` is a tiny RGB copy, by which the same picture is known in another file. `place` is
    its number from 0 in its source, and how many that lists, readable or not.
    """

    id: int
    name: str
    path: Path
    width: int
    height: int
    digest: str
    sketch: bytes = field(default=b"", repr=False, kw_only=True)
    place: tuple[int, int] = field(default=(0, 1), kw_only=True)

    @property
    def sides(self) -> tuple[float, ...]:
        return self.width, self.height

    @property
    def moment(self) -> dict[str, float]:
        """What tells it from others of its name, as outputs call that."""
        return {}

    @property
    def extent(self) -> Tensor:
        """Multiplies a box given in fractions into pixels, and in a clip its own seconds."""
        return torch.tensor(self.sides * 2, dtype=torch.float32)


@dataclass(frozen=True)
class Clip(Photo):
    """The stretch of a video file from `start` to `end`, in seconds."""

    start: float
    end: float

    @property
    def sides(self) -> tuple[float, ...]:
        return self.width, self.height, self.end - self.start


@dataclass(frozen=True)
class Frame(Photo):
    """One picture of a video. Its `number` counts from 0, and its `time` is in seconds."""

    number: int
    time: float

    @staticmethod
    def of(clip: Clip, number: int, time: float) -> Frame:
        size, digest = (clip.width, clip.height), f"{clip.digest}-{number}"
        return Frame(number + 1, clip.name, clip.path, *size, digest, number, round(time, 4))

    @property
    def moment(self) -> dict[str, float]:
        return {"frame": self.number, "time": self.time}


@dataclass(frozen=True)
class Bag(Photo):
    """Ready-made (regions, dimensions) features, with no picture."""

    features: Tensor


@dataclass(frozen=True)
class Collection:
    """`labels[i, k]` says whether class k is PRESENT in photo i, ABSENT from it, or UNKNOWN.

    `class_ids` and each photo's `id` are the numbers that COCO files use for them. `captions`
    has each photo's, if any has one. `counts` is like `labels`, with the smallest number of
    objects that captions or a table imply; without it, a tag implies one.
    """

    origin: str
    photos: list[Photo]
    classes: list[str]
    class_ids: list[int]
    labels: Tensor
    captions: list[list[str]] | None = None
    counts: Tensor | None = None

    @staticmethod
    def untagged(origin: str, photos: Sequence[Photo], classes: list[str]) -> Collection:
        labels = torch.tensor(UNKNOWN).expand(len(photos), len(classes))
        return Collection(origin, list(photos), classes, list(range(1, len(classes) + 1)), labels)

    @property
    def stills(self) -> bool:
        """Whether the photos are still images, and not clips or ready-made bags."""
        return type(self.photos[0]) is Photo

    def digests(self) -> list[str]:
        return [photo.digest for photo in self.photos]

    def extents(self) -> Tensor:
        return torch.tensor([photo.sides * 2 for photo in self.photos], dtype=torch.float32)

    def in_pixels(self, found: Detections) -> Detections:
        """From boxes in fractions of their photos."""
        return replace(found, box=found.box * self.extents()[found.image])

    def fingerprint(self) -> str:
        """Changes with any photo, label or count."""
        tables = [tensor_digest(table) for table in (self.labels, self.min_objects())]
        return fingerprint(self.digests(), tables)

    def min_objects(self) -> Tensor:
        present = (self.labels == PRESENT).to(torch.uint8)
        return present if self.counts is None else present * self.counts.clamp(min=1)

    def with_classes(self, kept: list[int]) -> Collection:
        return replace(
            self,
            classes=[self.classes[label] for label in kept],
            class_ids=[self.class_ids[label] for label in kept],
            labels=self.labels[:, kept],
            counts=None if self.counts is None else self.counts[:, kept],
        )

    def with_photos(self, kept: list[int]) -> Collection:
        return replace(
            self,
            photos=[self.photos[image] for image in kept],
            labels=self.labels[kept],
            captions=self.captions and [self.captions[image] for image in kept],
            counts=None if self.counts is None else self.counts[kept],
        )

    def tags(self, image: int) -> Tensor:
        return (self.labels[image] == PRESENT).nonzero()[:, 0]

    def positives(self, label: int) -> Tensor:
        return (self.labels[:, label] == PRESENT).nonzero()[:, 0]

    def negatives(self, label: int) -> Tensor:
        return (self.labels[:, label] == ABSENT).nonzero()[:, 0]

    def check_learnable(self, needs_negatives: bool = True) -> None:
        """Every class needs an image with it, and for most methods an image without it."""
        if not self.classes:
            advice = (
                "\nTo learn from its captions, use experiment=captions." if self.captions else ""
            )
            raise WslError(
                f"{self.origin}: no image has a tag, so there is nothing to learn.{advice}"
            )
        for label, name in enumerate(self.classes):
            if not len(self.positives(label)):
                raise WslError(
                    f'{self.origin}: no readable image is tagged "{name}".\n'
                    "Add images with it, or leave it out with data.exclude=[...]."
                )
            if needs_negatives and not len(self.negatives(label)):
                unknown = " or unknown" if (self.labels[:, label] == UNKNOWN).any() else ""
                raise WslError(
                    f'{self.origin}: every image is tagged "{name}"{unknown}, so there is no '
                    "negative image to compare it with.\n"
                    "Add images without it, or leave it out with data.exclude=[...]."
                )
