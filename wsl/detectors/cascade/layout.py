"""The scale at which photos are seen, chosen from the training boxes, and the views it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import torch
from PIL import Image
from torch import Tensor

from wsl.core.boxes import Instances, volume
from wsl.core.collection import Photo
from wsl.core.views import View
from wsl.data.views import decode_photo, render
from wsl.detectors.cascade.settings import ScaleSettings

SMALL_SHARE = 0.25  # of the training boxes may stay under `object_size`
MAX_ENLARGEMENT = 2.0  # more shows the backbone nothing but blur
TILING_SLACK = 1.5  # up to this many times `max_size`, shrinking loses less than tiles cost
STEPS_PER_OCTAVE = 4  # scales are rounded, so that slightly changed boxes find their crops cached
MAX_ASPECT = 3.0
TILE_SIZE = 560  # attention's cost for each token grows with a view, and the overlap's falls
OVERLAP = 0.2  # of a tile's side. An object up to that long lies whole in some tile
LEVEL_STEP = 4  # so one that is too long for a level has `TILE_SIZE` / 20 pixels in the next
FILL = 114  # the grey beyond a photo's edges


@dataclass(frozen=True)
class Layout:
    """Every view has `size`, a width and a height, so that any views make a batch.

    Without a `tile`, a photo has one view, stretched to that size. With one, square tiles of so
    many of the photo's pixels cover it, then coarser ones, until a single tile holds it all.
    """

    size: tuple[int, int]
    tile: int | None = None

    def windows(self, photo: Photo) -> list[tuple[int, int]]:
        """The width and height of a view's window at each level, finest first."""
        if self.tile is None:
            return [(photo.width, photo.height)]
        sides = [self.tile]
        while sides[-1] < max(photo.width, photo.height):
            sides.append(sides[-1] * LEVEL_STEP)
        return [(side, side) for side in sides]

    def pixel(self, photo: Photo) -> Tensor:
        """The width and height of the finest view's pixel, in fractions of the photo."""
        return torch.tensor(self.windows(photo)[0]) / torch.tensor(self.size) / photo.extent[:2]

    def views(self, photo: Photo) -> list[View]:
        return [
            View(photo, (x, y, x + width, y + height), self.size)
            for width, height in self.windows(photo)
            for y in _starts(photo.height, height)
            for x in _starts(photo.width, width)
        ]


def tile_step(side: int) -> int:
    """The longest from one tile to the next."""
    return side - int(side * OVERLAP)


def _starts(length: int, window: int) -> list[int]:
    """Evenly spread, from one edge to the other."""
    spare = max(length - window, 0)
    gaps = -(-spare // tile_step(window))
    return [spare * number // max(gaps, 1) for number in range(gaps + 1)]


def choose_layout(
    photos: Sequence[Photo], boxes: Sequence[Instances], settings: ScaleSettings, stride: int
) -> Layout:
    """`boxes` are in fractions of their photos, with their weights as scores."""
    rows = Instances.join(boxes)
    sides = torch.tensor([math.sqrt(photo.width * photo.height) for photo in photos])
    shares = volume(rows.box).sqrt()
    needed = settings.object_size / quantile(shares, rows.score, SMALL_SHARE)
    needed = rounded(min(needed, MAX_ENLARGEMENT * sides.median().item()))
    if needed > TILING_SLACK * settings.max_size:
        small = quantile(shares * sides[rows.image], rows.score, SMALL_SHARE)
        side = whole_cells(min(TILE_SIZE, settings.max_size), stride)
        scale = rounded(min(settings.object_size / small, MAX_ENLARGEMENT))
        return Layout((side, side), round(side / scale))
    size = min(max(needed, settings.min_size), settings.max_size)
    aspect = math.exp(median(math.log(photo.width / photo.height) for photo in photos))
    stretch = math.sqrt(min(max(aspect, 1 / MAX_ASPECT), MAX_ASPECT))
    return Layout((whole_cells(size * stretch, stride), whole_cells(size / stretch, stride)))


def quantile(values: Tensor, weights: Tensor, share: float) -> float:
    values, order = values.sort()
    below = weights[order].double().cumsum(dim=0)
    return values[torch.searchsorted(below, share * below[-1])].item()


def rounded(scale: float) -> float:
    return 2 ** (round(math.log2(scale) * STEPS_PER_OCTAVE) / STEPS_PER_OCTAVE)


def whole_cells(pixels: float, stride: int) -> int:
    return max(round(pixels / stride), 1) * stride


def render_views(views: Sequence[View]) -> list[Tensor]:
    """The (3, height, width) bytes of views of one photo, which is decoded once."""
    photo = views[0].photo
    scale = max(view.size[0] / (view.window[2] - view.window[0]) for view in views)
    image = decode_photo(photo, scale * math.sqrt(photo.width * photo.height))
    return [_padded(view, image) for view in views]


def _padded(view: View, image: Image.Image) -> Tensor:
    """The window may reach beyond the photo."""
    (x1, y1, x2, y2), (width, height) = view.window, view.size
    inside = (max(x1, 0), max(y1, 0), min(x2, view.photo.width), min(y2, view.photo.height))
    place = view.from_photo(torch.tensor(inside)) * torch.tensor(view.size * 2)
    left, top, right, bottom = place.round().int().tolist()
    pixels = torch.full((3, height, width), FILL, dtype=torch.uint8)
    if right > left and bottom > top:
        part = View(view.photo, inside, (right - left, bottom - top))
        pixels[:, top:bottom, left:right] = render(part, image)
    return pixels
