"""What every trained model can do: `wsl.load(run).predict(images)`."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from wsl.core.boxes import Instances
from wsl.core.collection import Photo
from wsl.core.errors import WslError, check_range
from wsl.core.masks import paste
from wsl.core.threads import in_threads
from wsl.data.images import AnyImage, is_one_image
from wsl.data.views import as_photo
from wsl.detectors.saved import NOT_EXPORTABLE, THRESHOLD, model_file
from wsl.engine.archives import read_archive
from wsl.regions.extractor import Extractor, Records
from wsl.regions.segmenter import segmenter_for

FORMAT_VERSION = 3
KIND_OF_VERSION = {1: "voting", 2: "regions"}  # these two files name no kind
Stores = Mapping[str, Records]


class Model(nn.Module, ABC):
    """`classes[label]` names a label. `clusters` groups the names of classes that look alike.

    `kind` names the subclass in a model's file. Its networks compute in `dtype`.
    """

    kind: ClassVar[str]
    anchor: Tensor

    def __init__(
        self, classes: list[str], dtype: torch.dtype, clusters: Sequence[list[str]] = ()
    ) -> None:
        super().__init__()
        self.classes, self.dtype, self.clusters = classes, dtype, list(clusters)
        self.register_buffer("anchor", torch.zeros(0), persistent=False)  # moves with `to`

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    def predict(
        self,
        images: AnyImage | Iterable[AnyImage | Photo],
        threshold: float = THRESHOLD,
        masks: bool = False,
    ) -> list[dict[str, Tensor]]:
        """Find the model's classes in images that have no tags.

        Args:
            images: one image or several, each a path, a PIL image, a (height, width, channels)
                array or a (channels, height, width) tensor. Numbers are bytes, or lie in [0, 1].
            threshold: the lowest score to return.
            masks: whether to give `masks` too, (boxes, height, width), true at each object.

        Returns:
            For each image, `boxes` (x1 y1 x2 y2, in pixels of the upright image), `labels` (indexes
            into `classes`) and `scores`, best first and on the CPU.
        """
        check_range("threshold", threshold, 0, 1, whole=False)
        listed: Sequence[Any] = [images] if is_one_image(images) else list(images)  # type: ignore[arg-type]
        photos = list(in_threads(lambda n: as_photo(listed[n], n), range(len(listed))))
        kept = (boxes[boxes.score >= threshold] for boxes in self.eval().detect(photos))
        results = [
            {"boxes": boxes.box * photo.extent, "labels": boxes.label, "scores": boxes.score}
            for photo, boxes in zip(photos, kept, strict=True)
        ]
        if masks:
            small = segmenter_for(self.device, self.dtype).segment(
                photos, [r["boxes"] for r in results]
            )
            for photo, result, own in zip(photos, results, small, strict=True):
                result["masks"] = paste(own, result["boxes"], photo.width, photo.height)
        return results

    def export(self, path: str | Path) -> Path:
        """Write the model as one ONNX file."""
        raise WslError(NOT_EXPORTABLE)

    @abstractmethod
    def detect(
        self,
        photos: Sequence[Photo],
        stores: Stores | None = None,
        among: Tensor | None = None,
        title: str | None = None,
    ) -> list[Instances]:
        """Each photo's boxes, in fractions of it, of all classes or of those `among`.

        `stores` holds what `extractors` made of the photos, if the caller has that. A `title`
        shows a progress bar.
        """

    def presence(self, photos: Sequence[Photo], stores: Stores | None = None) -> list[Tensor]:
        """For each photo, how strongly each class shows in it."""
        none = torch.zeros(len(self.classes))
        return [
            none.scatter_reduce(0, boxes.label, boxes.score, "amax")
            for boxes in self.detect(photos, stores)
        ]

    def extractors(self) -> dict[str, Extractor]:
        """The stages whose results are worth keeping in the cache, in the order of their needs."""
        return {}

    @abstractmethod
    def content(self) -> dict[str, Any]:
        """Tensors and plain values only, with the backbones' weights, so that it needs no hub."""

    @classmethod
    @abstractmethod
    def restore(cls, content: dict[str, Any], dtype: torch.dtype) -> Model:
        """From what `read_model` gives, on the CPU."""

    def to_bytes(self, **more: Any) -> bytes:
        """`more` is what a method wants back when it starts from this model."""
        header = {"format_version": FORMAT_VERSION, "kind": self.kind}
        names, file = {"classes": self.classes, "clusters": self.clusters}, io.BytesIO()
        torch.save(header | names | self.content() | more, file)
        return file.getvalue()


def read_model(run: str | Path) -> dict[str, Any]:
    """The content of a run's model, or of a `model.pt` itself, with its `kind`."""
    file = model_file(run)
    if not file.is_file():
        raise WslError(
            f"{file}: no such file. A model is written when experiment=tags, captions or webly "
            "finishes."
        )
    content = read_archive(file)
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise WslError(f"{file} is damaged, or is not a wsl model.")
    version = content["format_version"]
    if version > FORMAT_VERSION:
        raise WslError(f"{file} has format {version}, which needs a newer wsl than this one.")
    return {"kind": KIND_OF_VERSION.get(version), "clusters": []} | content
