"""A backbone with the cascade, as it is saved."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms

from wsl.core.boxes import Instances, volume
from wsl.core.collection import Photo
from wsl.core.padding import NO_LABEL
from wsl.core.views import View
from wsl.detectors.cascade import decoding
from wsl.detectors.cascade.crops import Crop
from wsl.detectors.cascade.features import Features, from_stored
from wsl.detectors.cascade.head import Head
from wsl.detectors.cascade.layout import Layout, render_views
from wsl.detectors.cascade.network import MAX_PROPOSALS
from wsl.detectors.cascade.pyramid import Pyramid
from wsl.detectors.model import Model, Stores
from wsl.engine.batches import Batch, Loaded, map_views
from wsl.engine.devices import autocast
from wsl.regions.backbone import BackboneSpec, SavedWeights
from wsl.regions.extractor import Records

VIEWS = "views"  # among `stores`, what `store_views` gave
TILES_IN_HAND = 64  # of one photo, which is decoded again for the next so many


class CascadeOn[F: (Features, Pyramid)](Model):
    """The cascade on any `features`. Each class is found by the first of the `heads` to have it."""

    max_proposals: ClassVar[int] = MAX_PROPOSALS

    def __init__(self, features: F, heads: Sequence[Head], layout: Layout) -> None:
        names = [name for head in heads for name in head.classes]
        super().__init__(list(dict.fromkeys(names)), features.dtype)
        self.features: F = features
        self.heads: Any = nn.ModuleList(heads)
        self.layout = layout
        self.labels: list[list[int]] = []  # of each head's classes, if they are its to find
        for head in heads:
            taken = set(chain(*self.labels))
            labels = map(self.classes.index, head.classes)
            self.labels.append([NO_LABEL if label in taken else label for label in labels])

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
        return self._boxes(self.features(pixels), window, extent, allowed)

    def _boxes(
        self, grids: Tensor, window: Tensor, extent: Tensor, allowed: Tensor | None
    ) -> Batch:
        parts = []
        for head, labels in zip(self.heads, self.labels, strict=True):
            label = torch.tensor(labels, device=grids.device)
            with autocast(grids.device, self.dtype):
                scores, boxes = head.network(grids)
            if NO_LABEL in labels:
                scores = scores * (label != NO_LABEL)
            if allowed is not None:
                scores = scores * allowed[label]
            if self.layout.tile is not None:
                whole = decoding.seen_whole(boxes, window, extent, self.layout.tile)
                scores = scores * whole[..., None]
            found = decoding.final_boxes(scores, boxes)
            box = decoding.in_photo(found["box"], window, extent)
            real = (volume(box) > 0) & (found["label"] != NO_LABEL)
            label = torch.where(real, label[found["label"].clamp(min=0)], NO_LABEL)
            parts.append((label, box, decoding.calibrated(found["score"], head.midpoint)))
        columns = (torch.cat(column, dim=1) for column in zip(*parts, strict=True))
        return dict(zip(("label", "box", "score"), columns, strict=True))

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
        outputs = map_views(
            partial(_load, (stores or {}).get(VIEWS)), step, items, self.device, title, views=most
        )
        parts: list[list[Instances]] = [[] for _ in photos]
        for (image, _), rows in zip(groups, outputs, strict=True):
            parts[image] += map(Instances.unpadded, rows)
        return [_merged(own) if self.layout.tile else own[0].best_first() for own in parts]

    def export(self, path: str | Path) -> Path:
        from wsl.detectors.cascade.exporting import write_onnx

        exact = self.restore(self.content(), torch.float32)
        return write_onnx(exact.eval(), exact.layout, self.classes, Path(path).expanduser())

    def content(self) -> dict[str, Any]:
        return {
            "layout": {"size": list(self.layout.size), "tile": self.layout.tile},
            "heads": [head.content() for head in self.heads],
        }

    @classmethod
    def restore(cls, content: dict[str, Any], dtype: torch.dtype) -> Self:
        width, height = content["layout"]["size"]
        with torch.random.fork_rng([]):
            features = cls._features(content, dtype)
            heads = [
                Head.restore(h, features.channels, cls.max_proposals) for h in content["heads"]
            ]
        return cls(features, heads, Layout((width, height), content["layout"]["tile"]))

    @staticmethod
    @abstractmethod
    def _features(content: dict[str, Any], dtype: torch.dtype) -> F:
        """With their saved weights."""

    def _step(self, allowed: Tensor | None, batch: Batch) -> Batch:
        if "grid" in batch:
            grids = from_stored(batch["grid"], self.dtype)
            return self._boxes(grids, batch["window"], batch["extent"], allowed)
        return self(batch["pixels"], batch["window"], batch["extent"], allowed)


class CascadeModel(CascadeOn[Features]):
    """On a frozen ViT, whose spec holds its weights."""

    kind = "cascade"

    @property
    def spec(self) -> BackboneSpec:
        return self.features.backbone.spec

    def keeping(self, earlier: CascadeModel) -> CascadeModel:
        """With the classes that only `earlier` has, found exactly as it finds them. It must have
        the same backbone and layout."""
        heads = list(self.heads)
        for head in earlier.heads:
            if set(head.classes) - {name for one in heads for name in one.classes}:
                heads.append(head)
        return CascadeModel(self.features, heads, self.layout).to(self.device).eval()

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
        name, width = content["backbone"]["name"], content["heads"][0]["width"]
        features = Pyramid(name, width, dtype, pretrained=False)
        features.load_state_dict(content["features_state"])
        return features


def _load(stored: Records | None, views: list[View]) -> list[Loaded]:
    if stored is None:
        contents = [{"pixels": pixels} for pixels in render_views(views)]
    else:
        contents = [stored.read(Crop(0, view).key, "grid") for view in views]
    return [
        content | {"window": torch.tensor(view.window).float(), "extent": view.photo.extent}
        for view, content in zip(views, contents, strict=True)
    ]


def _merged(tiles: list[Instances]) -> Instances:
    """An object where tiles overlap was found by each of them."""
    rows = Instances.join(tiles)
    rows = rows[rows.score.argsort(descending=True, stable=True)[: decoding.MAX_TILED_BOXES]]
    kept = batched_nms(rows.box.double(), rows.score.double(), rows.label, decoding.MAX_IOU)
    return Instances(rows.label, rows.box, rows.score)[kept]
