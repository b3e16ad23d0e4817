"""Rows of different lengths in one tensor, so that a batch needs no loop."""

import torch
from torch import Tensor
from torch.nn.functional import pad

NO_LABEL = -1  # pads rows of labels


def compact(mask: Tensor, min_width: int = 0) -> tuple[Tensor, Tensor]:
    """The places of each row's true values, in order, and which of those are real and no padding.

    Both are as wide as the fullest row.
    """
    width = max(int(mask.sum(dim=1).max()), min_width)
    places = mask.to(torch.uint8).argsort(dim=1, descending=True, stable=True)[:, :width]
    return places, mask.gather(1, places)


def pad_rows(values: Tensor, length: int, fill: float = 0) -> Tensor:
    """Lengthen the first axis."""
    return pad(values, (0, 0) * (values.ndim - 1) + (0, length - len(values)), value=fill)


def pad_to_power_of_two(values: Tensor) -> Tensor:
    """Along the first axis, so that views with like numbers of rows share a batch."""
    return pad_rows(values, 1 << (len(values) - 1).bit_length())
