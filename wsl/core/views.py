"""What a network is shown of a photo."""

from dataclasses import dataclass

import torch
from torch import Tensor

from wsl.core.collection import Photo

Window = tuple[float, float, float, float]


@dataclass(frozen=True)
class View:
    """The `window` of a photo, a box in its pixels, scaled to `size`, a width and a height.

    A whole photo, a tile and a crop differ only in their windows.
    """

    photo: Photo
    window: Window
    size: tuple[int, int]

    @staticmethod
    def whole(photo: Photo, size: tuple[int, int]) -> View:
        return View(photo, (0, 0, photo.width, photo.height), size)

    def to_photo(self, boxes: Tensor) -> Tensor:
        """From boxes in fractions of the view to the photo's pixels."""
        corner, sides = self._frame(boxes)
        return boxes * sides + corner

    def from_photo(self, boxes: Tensor) -> Tensor:
        """From boxes in the photo's pixels to fractions of the view."""
        corner, sides = self._frame(boxes)
        return (boxes - corner) / sides

    def _frame(self, like: Tensor) -> Tensor:
        x1, y1, x2, y2 = self.window
        rows = [[x1, y1] * 2, [x2 - x1, y2 - y1] * 2]
        return torch.tensor(rows, dtype=torch.float32, device=like.device)
