"""What a stage of extraction is: one image in, named tensors out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from wsl.core.collection import Photo
from wsl.data.images import open_photo
from wsl.data.store import Record, Store


@dataclass(frozen=True)
class Sample:
    """A photo, with what earlier stages stored for it. Nothing is read until it is asked for."""

    photo: Photo
    stores: Mapping[str, Store]
    device: torch.device

    def image(self) -> Image.Image:
        return open_photo(self.photo)

    def read(self, stage: str, name: str) -> Tensor:
        return self.stores[stage].read(self.photo.digest, name)[name].to(self.device)


class Extractor(nn.Module, ABC):
    """`kind` names the store, and `needs` the earlier stages that `forward` reads."""

    kind: str
    needs: tuple[str, ...] = ()

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Everything that changes the output. Raise its `revision` when the code does."""

    def prepare(self) -> None:
        """Load weights. This is called only if some image is missing from the store."""

    @abstractmethod
    def forward(self, sample: Sample) -> Record: ...
