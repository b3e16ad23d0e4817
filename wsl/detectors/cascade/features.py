"""What the frozen backbone makes of views, and the store of it for crops and whole views."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from wsl.core.collection import Photo
from wsl.core.errors import WslError
from wsl.data.store import Record, Store
from wsl.detectors.cascade.crops import Crop, render_crops
from wsl.detectors.cascade.layout import Layout
from wsl.detectors.cascade.settings import MAX_STORED
from wsl.engine.batches import Batch, Loaded, stream_views
from wsl.engine.filling import fill_store
from wsl.engine.run import Run
from wsl.regions.attention import fast_attention
from wsl.regions.backbone import BackboneSpec, TokenBackbone

REVISION = 1  # of the stored features
TAPS = 3  # evenly spaced blocks: the early ones know edges and textures, and the late ones objects
CPU_TOKENS = 1600  # in one pass; the attention of more would leave a core's cache
STEPS_PER_UNIT = 8  # features are stored as bytes, which then reach 16 standard deviations
CROPS_IN_HAND = 24  # of one photo, which is decoded again for the next so many
SHARD_GROUPS = 16  # so many times that is what a kill can lose, and what is held in memory


class Features(nn.Module):
    """From (views, 3, height, width) bytes to (views, rows, columns, `channels`)."""

    def __init__(self, spec: BackboneSpec, dtype: torch.dtype, depth: float) -> None:
        super().__init__()
        self.backbone, self.dtype, self.depth = TokenBackbone(spec, dtype), dtype, depth
        last = depth * len(self.backbone.model.blocks)
        self.blocks = sorted({max(round(last * tap / TAPS), 1) - 1 for tap in range(1, TAPS + 1)})
        self.stride = self.backbone.stride
        self.channels = len(self.blocks) * self.backbone.model.embed_dim

    def forward(self, pixels: Tensor) -> Tensor:
        if pixels.device.type != "cpu":
            return self._grids(pixels)
        views = max(CPU_TOKENS * self.stride**2 // (pixels.shape[2] * pixels.shape[3]), 1)
        return torch.cat([self._grids(part) for part in pixels.split(views)])

    def _grids(self, pixels: Tensor) -> Tensor:
        with fast_attention(values := self.backbone.normalize(pixels)):
            taps = self.backbone.model.forward_intermediates(
                values, self.blocks, stop_early=True, output_fmt="NLC", intermediates_only=True
            )
        tokens = torch.cat([layer_norm(tap, tap.shape[-1:]) for tap in taps], dim=-1)
        return self.backbone.split(tokens, pixels)[1]


def store_crops(run: Run, features: Features, crops: Sequence[Crop]) -> Store:
    """The features of what is seen for each crop. Only what the cache lacks is computed."""
    described = {"revision": REVISION, "blocks": features.blocks}
    store = Store(
        run.cache, "crops", features.backbone.spec.settings(run.dtype) | described | {"size": None}
    )

    distinct = {crop.seen.key: crop.seen for crop in crops}.values()

    def missing() -> list[tuple[Crop, ...]]:
        groups: dict[int, list[Crop]] = defaultdict(list)
        for crop in distinct:
            if crop.key not in store:
                groups[crop.image].append(crop)
        return [
            part for own in groups.values() for part in batched(own, CROPS_IN_HAND, strict=False)
        ]

    def load(group: Sequence[Crop]) -> list[Loaded]:
        return [{"pixels": pixels} for pixels in render_crops(group)]

    def step(batch: Batch) -> Batch:
        grids = features(batch["pixels"])
        if not grids.sum().isfinite():
            raise WslError(
                "The backbone's features are not finite (NaN or infinity). "
                "Check its weights, or try precision=fp32."
            )
        return {"grid": (grids * STEPS_PER_UNIT).round().clamp(-127, 127).to(torch.int8)}

    def make(groups: Sequence[Sequence[Crop]]) -> Iterator[dict[str, Record]]:
        for number, rows in stream_views(load, step, groups, run.device, views=len(groups[0])):
            yield {crop.key: row for crop, row in zip(groups[number], rows, strict=True)}

    return fill_store(store, missing, make, "Extracting crops", SHARD_GROUPS)


def can_store(layout: Layout, photos: Sequence[Photo]) -> bool:
    """Whether the cache should hold the features of all their views."""
    views = sum(len(layout.views(photo)) for photo in photos)
    return views * math.prod(layout.size) <= 1e6 * MAX_STORED


def store_views(run: Run, features: Features, layout: Layout, photos: Sequence[Photo]) -> Store:
    views = [Crop(image, view) for image, one in enumerate(photos) for view in layout.views(one)]
    return store_crops(run, features, views)


def from_stored(grids: Tensor, dtype: torch.dtype) -> Tensor:
    return grids.to(dtype) / STEPS_PER_UNIT
