"""What a stage of extraction is: one image in, named tensors out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from wsl.core.collection import Clip, Photo
from wsl.data.images import AnyImage, Decoded, open_image, open_photo
from wsl.data.store import Record, Store


class Sample:
    """A photo, with what earlier stages stored for it. Nothing is read until it is asked for."""

    def __init__(self, photo: Photo, stores: Mapping[str, Store], device: torch.device) -> None:
        self.photo, self.stores, self.device = photo, stores, device

    @property
    def clip(self) -> Clip:
        assert isinstance(self.photo, Clip)
        return self.photo

    def image(self, side: float | None = None) -> Image.Image:
        """With `side`, it need only be fine enough to scale to an area of `side` x `side`."""
        return self.decoded(side).image

    def decoded(self, side: float | None) -> Decoded:
        return Decoded(open_photo(self.photo, side), (self.photo.width, self.photo.height))

    def read(self, stage: str, name: str) -> Tensor:
        return self.stores[stage].read(self.photo.digest, name)[name].to(self.device)


class Unstored(Sample):
    """An image outside any collection. Each stage is run when it is first read.

    `size` is known once a stage has opened it.
    """

    size: tuple[int, int]

    def __init__(
        self, given: AnyImage, extractors: Mapping[str, "Extractor"], device: torch.device
    ) -> None:
        self.given, self.extractors, self.device = given, extractors, device
        self.records: dict[str, Record] = {}

    def decoded(self, side: float | None) -> Decoded:
        decoded = open_image(self.given, side)
        self.size = decoded.size
        return decoded

    def read(self, stage: str, name: str) -> Tensor:
        if stage not in self.records:
            self.records[stage] = self.extractors[stage](self)
        return self.records[stage][name].to(self.device)


@dataclass(frozen=True)
class Fitting:
    """What `Extractor.fit` may use. `earlier` holds the stages that it needs."""

    cache: Path
    seed: int
    earlier: Mapping[str, Store]
    device: torch.device


class Extractor(nn.Module, ABC):
    """`kind` names the store, and `needs` the earlier stages that `forward` reads."""

    kind: str
    needs: tuple[str, ...] = ()

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Everything that changes the output. Raise its `revision` when the code does."""

    def fit(self, photos: Sequence[Photo], context: Fitting) -> None:
        """Learn what `settings` depends on from the whole collection, such as a codebook."""

    def prepare(self) -> None:
        """Load weights. This is called only if some image is missing from the store."""

    @abstractmethod
    def forward(self, sample: Sample) -> Record: ...
