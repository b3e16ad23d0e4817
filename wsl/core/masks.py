"""Masks, each a small square stretched over its box, so that its size ignores the photo's."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from wsl.core.boxes import Detections
from wsl.core.errors import WslError

MASK_SIDE = 64  # cells: a soft edge is traced to a fraction of one
INSIDE = 127.5  # a cell is a byte, the probability of the object times 255
MAX_PASTED = 2**32  # bytes of one photo's masks at full size: 300 objects in 14 megapixels
Polygon = np.ndarray  # (corners, 2), x and y in the photo's pixels


@dataclass(frozen=True)
class Segmented(Detections):
    """`mask` is (boxes, MASK_SIDE, MASK_SIDE) bytes."""

    mask: Tensor


def sample_boxes(maps: Tensor, boxes: Tensor, side: int = MASK_SIDE) -> Tensor:
    """From each (height, width) map, the square that its box covers, given in fractions."""
    centres = (torch.arange(side, device=maps.device) + 0.5) / side
    x, y = (boxes[:, axis, None].lerp(boxes[:, axis + 2, None], centres) for axis in (0, 1))
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=3)
    options = {"padding_mode": "border", "align_corners": False}
    return grid_sample(maps[:, None], 2 * grid - 1, **options)[:, 0]  # type: ignore[arg-type]


def paste(masks: Tensor, boxes: Tensor, width: int, height: int) -> Tensor:
    """(boxes, height, width), true at each object's pixels."""
    if len(masks) * height * width > MAX_PASTED:
        raise WslError(
            f"{len(masks)} masks of {width} x {height} pixels would take over "
            f"{MAX_PASTED >> 30} GiB. wsl.predict(..., masks=True) writes them as polygons."
        )
    pasted = torch.zeros(len(masks), height, width, dtype=torch.bool)
    for whole, mask, (x1, y1, x2, y2) in zip(
        pasted, masks, boxes.round().int().tolist(), strict=True
    ):
        window = whole[y1:y2, x1:x2]
        if window.numel():
            fine = interpolate(mask[None, None].float(), window.shape, mode="bilinear")
            window.copy_(fine[0, 0] > INSIDE)
    return pasted


def polygons(mask: Tensor, box: list[float]) -> list[Polygon]:
    """The outline of each part, largest first, and without its holes, which COCO's polygons cannot
    have. An empty mask gives its box."""
    from contourpy import contour_generator
    from scipy.ndimage import binary_fill_holes

    values = mask.numpy().astype(np.float64)
    values[binary_fill_holes(values > INSIDE) & (values <= INSIDE)] = 255
    lines = contour_generator(z=np.pad(values, 1), line_type="Separate").lines(INSIDE)
    low, high = np.reshape(box, (2, 2))
    shares = [(np.asarray(line)[:-1] - 0.5).clip(0, MASK_SIDE) / MASK_SIDE for line in lines]
    parts = shares or [np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])]
    return sorted((low + part * (high - low) for part in parts), key=polygon_area, reverse=True)


def outlines(found: Detections) -> list[list[Polygon]]:
    """Each box's `polygons`, or none where no masks were made."""
    if not isinstance(found, Segmented):
        return [[] for _ in range(len(found))]
    return list(map(polygons, found.mask, found.box.tolist(), strict=False))


def polygon_area(polygon: Polygon) -> float:
    x, y = polygon.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def one_polygon(parts: list[Polygon]) -> Polygon:
    """For YOLO, which has one an object. The parts are joined by cuts of no width."""
    joined, *others = parts
    for part in others:
        gaps = np.linalg.norm(joined[:, None] - part, axis=2)
        i, j = np.unravel_index(gaps.argmin(), gaps.shape)
        joined = np.concatenate([joined[: i + 1], part[j:], part[: j + 1], joined[i:]])
    return joined
