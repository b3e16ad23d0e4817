"""Regions that may be objects, whatever the tags: SAM's masks for points of its own choosing."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad
from torchvision.ops import box_iou, nms

from wsl.core.collection import Photo
from wsl.core.masks import sample_boxes
from wsl.core.views import View
from wsl.data.store import Record
from wsl.data.views import decode_photo, render
from wsl.engine.batches import Batch, Loaded
from wsl.regions.extractor import BatchExtractor, Sample
from wsl.regions.sam import CELLS, MASK_STEPS, SIDE, WEIGHTS, Embedding, Sam

# Prompts for small, middling and large objects, and the cells along the window of each kind.
SMALL, MIDDLING, LARGE_GRID = 128, 24, 4
WINDOWS = (CELLS // 4, CELLS // 2, CELLS)
SURROUND = 9  # cells along the square that a small object stands out from
NOVELTY_POWER = 3  # middling prompts go to cells unlike any that stands out more
CELLS_IN_HAND = 2048  # of one view's windows; more would leave a core's cache
STRAY = 3  # deviations from a mask's middle, beyond which a speck does not count for its box
MIN_STEPS = 3  # of a mask's area
SAME_OBJECT = 0.7  # the IoU of two boxes
MAX_REGIONS, REGION_MASK_SIDE = 160, 16


class Objects(BatchExtractor):
    """Stores a photo's regions, best first: `box` in fractions, `mask` in bytes over that box,
    `quality` (SAM's expected IoU times the mask's stability) and `votes` (masks with that box)."""

    kind = "objects"

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def settings(self) -> dict[str, Any]:
        return {"revision": 1, "weights": WEIGHTS, "dtype": str(self.dtype)}

    def prepare(self) -> None:
        if not hasattr(self, "sam"):
            self.sam = Sam(self.dtype)

    def read(self, photo: Photo) -> Tensor:
        return render(View.whole(photo, (SIDE, SIDE)), decode_photo(photo, SIDE))

    def load(self, sample: Sample) -> list[Loaded]:
        return [{"pixels": self.read(sample.photo)}]

    def step(self, batch: Batch) -> Batch:
        return self.found(self.sam.embed(batch["pixels"]))

    def found(self, embedding: Embedding) -> Batch:
        parts = [
            self._regions(embedding, some, cells)
            for points, cells in zip(prompt_points(embedding.cells), WINDOWS, strict=True)
            for some in points.split(CELLS_IN_HAND // cells**2, dim=1)
        ]
        return {name: torch.cat([part[name] for part in parts], dim=1) for name in parts[0]}

    def merge(self, outputs: list[Loaded]) -> Record:
        (found,) = outputs
        real = found["quality"] > 0
        if not real.any():  # as in a blank photo. The whole of it stands in
            real[0], found["mask"][0], found["box"][0] = True, 255, torch.tensor([0, 0, 1, 1])
        found = {name: column[real] for name, column in found.items()}
        kept = nms(found["box"], found["quality"], SAME_OBJECT)[:MAX_REGIONS]
        votes = (box_iou(found["box"][kept], found["box"]) > SAME_OBJECT).sum(dim=1)
        return {name: column[kept] for name, column in found.items()} | {"votes": votes.short()}

    def _regions(self, embedding: Embedding, points: Tensor, cells: int) -> Batch:
        corners = (points - cells / 2).round().clamp(0, CELLS - cells).long()
        logits, iou = self.sam.at_points(embedding, points, corners, cells)
        corners = corners.repeat_interleave(iou.shape[2], dim=1)
        return as_regions(logits.flatten(1, 2), iou.flatten(1), corners)


def as_regions(logits: Tensor, iou: Tensor, corners: Tensor) -> Batch:
    """From (views, masks, ...) over windows with these corners, in cells. A mask that is empty,
    or that its window cuts off, has the quality 0."""
    shape, steps = iou.shape, logits.shape[-1]
    logits, corners = logits.flatten(0, 1), corners.flatten(0, 1)
    box, inner = mask_boxes(logits), corners < CELLS - steps // MASK_STEPS
    cut = ((box[:, :2] < 1) & (corners > 0)) | ((box[:, 2:] > steps - 1) & inner)
    sure, area, possible = ((logits > level).sum(dim=(1, 2)) for level in (1, 0, -1))
    whole = ~cut.any(dim=1) & (area >= MIN_STEPS) & (box[:, 2:] > box[:, :2]).all(dim=1)
    mask = sample_boxes(logits, box / steps, REGION_MASK_SIDE).sigmoid()
    columns = {
        "box": (box / MASK_STEPS + corners.repeat(1, 2)) / CELLS,
        "mask": (255 * mask).round().byte(),
        "quality": (iou.flatten() * sure / possible).where(whole, 0),
    }
    return {name: column.unflatten(0, shape) for name, column in columns.items()}


def prompt_points(embedding: Tensor) -> list[Tensor]:
    """(views, points, 2) in cells, for each of the `WINDOWS`."""
    maps = embedding.float()
    surround = avg_pool2d(maps, SURROUND, 1, SURROUND // 2, count_include_pad=False)
    contrast, cells = (maps - surround).norm(dim=1).flatten(1), maps.flatten(2).mT
    distances = torch.cdist(cells, cells)
    weaker = contrast[:, None] <= contrast[:, :, None]
    novelty = distances.where(~weaker, distances.amax(dim=(1, 2), keepdim=True)).amin(dim=2)
    chosen = (contrast.topk(SMALL), (contrast * novelty**NOVELTY_POWER).topk(MIDDLING))
    points = [torch.stack([i % CELLS, i // CELLS], dim=2) + 0.5 for _, i in chosen]
    ticks = (torch.arange(LARGE_GRID, device=maps.device) + 0.5) * CELLS / LARGE_GRID
    return [*points, torch.cartesian_prod(ticks, ticks).expand(len(maps), -1, -1)]


def mask_boxes(logits: Tensor) -> Tensor:
    """The box of each (height, width) mask, to a fraction of a step."""
    inside = (logits > 0).float()
    (x1, x2), (y1, y2) = (_span(logits.amax(axis), inside.sum(axis)) for axis in (1, 2))
    return torch.cat([x1, y1, x2, y2], dim=1)


def _span(peaks: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Along one axis, where each line's highest logit first and last crosses zero."""
    length = peaks.shape[1]
    place = torch.arange(length, device=peaks.device)
    share = counts / counts.sum(dim=1, keepdim=True).clamp(min=1)
    offset = (place - (share * place).sum(dim=1, keepdim=True)).square()
    near = offset <= STRAY**2 * (share * offset).sum(dim=1, keepdim=True) + 1
    inside, padded = near & (peaks > 0), pad(peaks, (1, 1))

    def edge(last: Tensor, outwards: int) -> Tensor:
        high, low = padded.gather(1, last + 1), padded.gather(1, last + 1 + outwards)
        beyond = (high / (high - low).clamp(min=1e-6)).clamp(0, 1)
        return (last + 0.5 + outwards * beyond).clamp(0, length)

    first = place.where(inside, length - 1).amin(dim=1, keepdim=True)
    return edge(first, -1), edge((place * inside).amax(dim=1, keepdim=True), 1)
