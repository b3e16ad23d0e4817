"""Averages of a feature grid over boxes."""

import torch
from torch import Tensor


def coverage(start: Tensor, end: Tensor, cells: int) -> Tensor:
    """How much of each of `cells` equal cells of [0, 1] lies in each interval: (..., cells)."""
    edges = torch.arange(cells, device=start.device)
    inside = torch.minimum(end[..., None] * cells, edges + 1) - torch.maximum(
        start[..., None] * cells, edges
    )
    return inside.clamp(min=0)


def box_masks(boxes: Tensor, height: int, width: int) -> Tensor:
    """The share of each cell inside each box, given in fractions: (..., boxes, height * width)."""
    rows = coverage(boxes[..., 1], boxes[..., 3], height)
    columns = coverage(boxes[..., 0], boxes[..., 2], width)
    return (rows[..., :, None] * columns[..., None, :]).flatten(-2)


def mask_cells(boxes: Tensor, masks: Tensor, height: int, width: int) -> Tensor:
    """The share of each cell under each mask, which is bytes stretched over its box in fractions:
    (..., boxes, height * width)."""
    steps = torch.linspace(0, 1, masks.shape[-1] + 1, device=boxes.device)
    x, y = (boxes[..., axis, None].lerp(boxes[..., axis + 2, None], steps) for axis in (0, 1))
    rows = coverage(y[..., :-1], y[..., 1:], height)
    columns = coverage(x[..., :-1], x[..., 1:], width)
    return (rows.mT @ (masks / 255) @ columns).flatten(-2)


def box_means(grid: Tensor, boxes: Tensor) -> Tensor:
    """The mean of a (..., height, width, channels) grid within each box: (..., boxes, channels)."""
    masks = box_masks(boxes, *grid.shape[-3:-1])
    return masks / masks.sum(dim=-1, keepdim=True).clamp(min=1e-12) @ grid.flatten(-3, -2).float()


def contains(boxes: Tensor, points: Tensor) -> Tensor:
    """Whether each point is in each box or cuboid: (points, boxes)."""
    low, high = boxes.T.chunk(2)
    inside = torch.ones(len(points), len(boxes), dtype=torch.bool, device=boxes.device)
    for place, start, end in zip(points.T[:, :, None], low, high, strict=True):
        inside &= (place >= start) & (place < end)
    return inside
