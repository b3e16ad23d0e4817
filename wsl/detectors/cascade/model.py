"""A backbone with the cascade, as it is saved."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from wsl.core.boxes import Instances, volume
from wsl.core.collection import Photo
from wsl.core.padding import NO_LABEL
from wsl.core.views import View
from wsl.detectors.cascade import decoding
from wsl.detectors.cascade.features import Features
from wsl.detectors.cascade.layout import Layout, render_views
from wsl.detectors.cascade.network import MAX_PROPOSALS, Cascade
from wsl.detectors.cascade.pyramid import Pyramid
from wsl.detectors.model import Model, Stores
from wsl.engine.batches import Batch, Loaded, map_views
from wsl.engine.devices import autocast
from wsl.regions.backbone import BackboneSpec, SavedWeights

TILES_IN_HAND = 64  # of one photo, which is decoded again for the next so many
F = TypeVar("F", Features, Pyramid)
M = TypeVar("M", bound="CascadeOn[Any]")


class CascadeOn(Model, Generic[F]):
    """The cascade on any `features`. A raw score of `midpoint` is reported as 0.5."""

    max_proposals: ClassVar[int] = MAX_PROPOSALS

    def __init__(
        self,
        classes: list[str],
        features: F,
        network: Cascade,
        layout: Layout,
        midpoint: float,
    ) -> None:
        super().__init__(classes, features.dtype)
        self.features: F = features
        self.network, self.layout, self.midpoint = network, layout, midpoint

    def forward(
        self, pixels: Tensor, window: Tensor, extent: Tensor, allowed: Tensor | None = None
    ) -> Batch:
        """The padded `label`, `box` and `score` of views. Boxes are in fractions of their photos.

        Args:
            pixels: (views, 3, height, width) bytes, at the layout's size.
            window: (views, 4), in the pixels of their photos.
            extent: (views, 4), each photo's width and height, twice.
            allowed: which classes to look for.
        """
        grids = self.features(pixels)
        with autocast(pixels.device, self.dtype):
            scores, boxes = self.network(grids)
        if allowed is not None:
            scores = scores * allowed
        if self.layout.tile is not None:
            whole = decoding.seen_whole(boxes, window, extent, self.layout.tile)
            scores = scores * whole[..., None]
        found = decoding.final_boxes(scores, boxes)
        box = decoding.in_photo(found["box"], window, extent)
        return {
            "label": torch.where(volume(box) > 0, found["label"], NO_LABEL),
            "box": box,
            "score": decoding.calibrated(found["score"], self.midpoint),
        }

    def detect(
        self,
        photos: Sequence[Photo],
        stores: Stores | None = None,
        among: Tensor | None = None,
        title: str | None = None,
    ) -> list[Instances]:
        allowed = None
        if among is not None:
            allowed = torch.isin(torch.arange(len(self.classes)), among.cpu()).to(self.device)
        groups = [
            (image, views[start : start + TILES_IN_HAND])
            for image, views in enumerate(map(self.layout.views, photos))
            for start in range(0, len(views), TILES_IN_HAND)
        ]
        step, items = partial(self._step, allowed), [views for _, views in groups]
        most = max(map(len, items), default=1)
        outputs = map_views(_load, step, items, self.device, title, views=most)
        parts: list[list[Instances]] = [[] for _ in photos]
        for (image, _), rows in zip(groups, outputs, strict=True):
            parts[image] += map(Instances.unpadded, rows)
        return [_merged(own) if self.layout.tile else own[0] for own in parts]

    def export(self, path: str | Path) -> Path:
        from wsl.detectors.cascade.exporting import write_onnx

        exact = self.restore(self.content() | {"classes": self.classes}, torch.float32)
        return write_onnx(exact.eval(), exact.layout, self.classes, Path(path).expanduser())

    def content(self) -> dict[str, Any]:
        return {
            "midpoint": self.midpoint,
            "layout": {"size": list(self.layout.size), "tile": self.layout.tile},
            "width": self.network.width,
            "network_state": {k: v.cpu() for k, v in self.network.state_dict().items()},
        }

    @classmethod
    def restore(cls: type[M], content: dict[str, Any], dtype: torch.dtype) -> M:
        classes, (width, height) = content["classes"], content["layout"]["size"]
        with torch.random.fork_rng([]):
            features = cls._features(content, dtype)
            network = Cascade(features.channels, len(classes), content["width"], cls.max_proposals)
        network.load_state_dict(content["network_state"])
        layout = Layout((width, height), content["layout"]["tile"])
        return cls(classes, features, network, layout, content["midpoint"])

    @staticmethod
    @abstractmethod
    def _features(content: dict[str, Any], dtype: torch.dtype) -> F:
        """With their saved weights."""

    def _step(self, allowed: Tensor | None, batch: Batch) -> Batch:
        return self(batch["pixels"], batch["window"], batch["extent"], allowed)


class CascadeModel(CascadeOn[Features]):
    """On a frozen ViT, whose spec holds its weights."""

    kind = "cascade"

    @property
    def spec(self) -> BackboneSpec:
        return self.features.backbone.spec

    def content(self) -> dict[str, Any]:
        assert self.spec.saved is not None
        return super().content() | {
            "depth": self.features.depth,
            "backbone": {"name": self.spec.name, "size": self.spec.size, "key": self.spec.key},
            "backbone_state": {k: v.cpu() for k, v in self.spec.saved.state.items()},
        }

    @staticmethod
    def _features(content: dict[str, Any], dtype: torch.dtype) -> Features:
        backbone = content["backbone"]
        saved = SavedWeights(content["backbone_state"], backbone["key"])
        spec = BackboneSpec(backbone["name"], backbone["size"], saved=saved)
        return Features(spec, dtype, content["depth"])


class EdgeModel(CascadeOn[Pyramid]):
    """On a small CNN that was trained with it."""

    kind = "edge"
    max_proposals = 200  # with more, the stages and suppression would cost as much as the CNN

    def content(self) -> dict[str, Any]:
        return super().content() | {
            "backbone": {"name": self.features.name},
            "features_state": {k: v.cpu() for k, v in self.features.state_dict().items()},
        }

    @staticmethod
    def _features(content: dict[str, Any], dtype: torch.dtype) -> Pyramid:
        features = Pyramid(content["backbone"]["name"], content["width"], dtype, pretrained=False)
        features.load_state_dict(content["features_state"])
        return features


def _load(views: list[View]) -> list[Loaded]:
    return [
        {"pixels": pixels, "window": torch.tensor(view.window).float(), "extent": view.photo.extent}
        for view, pixels in zip(views, render_views(views), strict=True)
    ]


def _merged(tiles: list[Instances]) -> Instances:
    """An object where tiles overlap was found by each of them."""
    rows = Instances.join(tiles)
    rows = rows[rows.score.argsort(descending=True, stable=True)[: decoding.MAX_TILED_BOXES]]
    kept = batched_nms(rows.box.double(), rows.score.double(), rows.label, decoding.MAX_IOU)
    return Instances(rows.label, rows.box, rows.score)[kept]
