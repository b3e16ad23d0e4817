"""The training crops: where they lie in their photos, and which boxes they hold."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wsl.core.boxes import Instances, volume
from wsl.core.collection import Photo
from wsl.core.files import fingerprint
from wsl.core.views import View
from wsl.detectors.cascade.layout import (
    OVERLAP,
    Layout,
    quantile,
    render_views,
    rounded,
    whole_cells,
)
from wsl.detectors.cascade.settings import (
    CascadeSettings,
    EdgeSettings,
    ScaleSettings,
    Source,
    fresh_megapixels,
)

LARGE_SHARE, CONTEXT = 0.9, 1.5  # a crop is this many times as long as this share of the boxes
MAX_CROP = 448  # pixels; larger ones would be too few
ZOOM, STRETCH = 0.3, 0.1  # the logarithms of a crop's scale and shape vary by this much either way
OBJECT_SHARE = 0.8  # of crops are moved onto a box. The others show what the background is
CHECKED_SHARE = 0.3  # of crops show the photos that a person boxed, or the rest would drown them
MOVE = 1 / 4  # of a crop. It moves by whole such steps, so a box that changes a little keeps it
MIN_VISIBLE = 0.4  # a box with less of its area in the crop is ignored
MIN_TILED_SIZE = 8  # pixels. A smaller box is left to a finer level of tiles


@dataclass(frozen=True)
class Crop:
    """A view of photo number `image`. A *cut* is whole cells of one of the layout's views, and
    takes its features from that, so it costs no pass of the backbone."""

    image: int
    view: View
    mirrored: bool = False
    cut_from: View | None = None

    @property
    def key(self) -> str:
        view = self.view
        return fingerprint(view.photo.digest, view.window, view.size, self.mirrored)

    @property
    def seen(self) -> Crop:
        """What the backbone sees."""
        return self if self.cut_from is None else Crop(self.image, self.cut_from)

    def part_of(self, grid: Tensor) -> Tensor:
        """Its own cells of the (rows, columns, channels) of what is `seen`."""
        place = self.seen.view.from_photo(torch.tensor(self.view.window))
        x1, y1, x2, y2 = (place * torch.tensor(grid.shape[1::-1] * 2)).round().int().tolist()
        return grid[y1:y2, x1:x2]

    def holds(self, boxes: Instances, layout: Layout) -> Instances:
        """From the photo's boxes to the crop's, each in fractions of its own."""
        whole = self.view.from_photo(boxes.box * self.view.photo.extent)
        box = whole.clamp(0, 1)
        visible = volume(box) / volume(whole)
        learnt = visible >= MIN_VISIBLE
        x1, _, x2, _ = self.view.window
        if layout.tile and (x2 - x1) / self.view.size[0] > 2 * layout.tile / layout.size[0]:
            learnt &= volume(whole) * math.prod(self.view.size) >= MIN_TILED_SIZE**2
        if self.mirrored:
            box = torch.stack([1 - box[:, 2], box[:, 1], 1 - box[:, 0], box[:, 3]], dim=1)
        return Instances(boxes.label, box, boxes.score * learnt)[visible > 0]


def render_crops(crops: Sequence[Crop]) -> list[Tensor]:
    """The (3, height, width) bytes of crops of one photo."""
    pairs = zip(crops, render_views([crop.view for crop in crops]), strict=True)
    return [pixels.flip(2) if crop.mirrored else pixels for crop, pixels in pairs]


def draw_crops(
    photos: Sequence[Photo],
    boxes: Sequence[Instances],
    layout: Layout,
    settings: CascadeSettings | EdgeSettings,
    stride: int,
    seed: int,
    checked: Sequence[int] = (),
    source: Source = "crops",
) -> list[Crop]:
    """Photos take turns, and the `checked` ones further turns. A crop depends only on the seed, its
    turn, its photo and those boxes.

    Cuts take the turns that the `source` leaves no crop for, but never a further one. They differ
    in each epoch, so with them a turn has a crop for each epoch.
    """
    size = _crop_size(boxes, layout, settings, stride)
    count = round(settings.megapixels * 1e6 / math.prod(size))
    views = sum(len(layout.views(photo)) for photo in photos)
    count = min(max(count, len(photos)), settings.max_crops * views)
    fresh = fresh_megapixels(source, settings.megapixels, views * math.prod(layout.size) / 1e6)
    cuts = source != "crops"
    share = fresh * 1e6 / math.prod(size) / count if cuts else 1
    crops = []
    for turn, image in _turns(len(photos), count, checked, settings.max_crops):
        photo, own = photos[image], boxes[image]
        name, objects = f"{seed} {photo.digest}", own.box[own.score > 0] * photo.extent
        draw = random.Random(f"{name} {turn}")
        view = _draw_view(photo, objects, layout, size, draw)
        crop = Crop(image, view, (turn + random.Random(name).getrandbits(1)) % 2 == 1)
        is_cut = turn >= 0 and random.Random(f"{name} {turn} cut").random() >= share
        for _ in range(settings.epochs if cuts else 1):
            if is_cut:
                view = _draw_view(photo, objects, layout, size, draw, varied=False)
                crop = _nearest_cut(image, view, layout, stride)
            crops.append(crop)
    return crops


def _turns(
    photos: int, count: int, checked: Sequence[int], max_crops: int
) -> list[tuple[int, int]]:
    """Each crop's turn and photo. The further turns of `checked` photos count down from -1."""
    more = round(count * (CHECKED_SHARE - len(checked) / photos))
    more = min(max(more, 0), max_crops * len(checked))
    return [divmod(number, photos) for number in range(max(count - more, photos))] + [
        (-1 - number // len(checked), checked[number % len(checked)]) for number in range(more)
    ]


def _nearest_cut(image: int, wanted: View, layout: Layout, stride: int) -> Crop:
    """`wanted` has the scale of some of the layout's views."""
    views, window = layout.views(wanted.photo), torch.tensor(wanted.window)
    cells = torch.tensor(layout.size) // stride
    own = torch.tensor(wanted.size) // stride
    places = torch.stack([view.from_photo(window) for view in views]) * cells.repeat(2)
    corners = places[:, :2].round().clamp(min=0).minimum(cells - own)
    cuts = torch.cat([corners, corners + own], dim=1)
    best = int((cuts - places).abs().sum(dim=1).argmin())
    x1, y1, x2, y2 = views[best].to_photo(cuts[best] / cells.repeat(2)).tolist()
    return Crop(image, View(wanted.photo, (x1, y1, x2, y2), wanted.size), cut_from=views[best])


def _crop_size(
    boxes: Sequence[Instances], layout: Layout, settings: ScaleSettings, stride: int
) -> tuple[int, int]:
    """Small crops spend the backbone's time on objects. They need only hold the large ones."""
    side = OVERLAP * layout.size[0]
    if layout.tile is None:
        rows = Instances.join(boxes)
        lengths = (rows.box[:, 2:] - rows.box[:, :2]) * torch.tensor(layout.size)
        side = quantile(lengths.amax(dim=1), rows.score, LARGE_SHARE)
    side = max(min(rounded(CONTEXT * side), MAX_CROP), settings.min_size)
    if side**2 * CONTEXT >= math.prod(layout.size):
        return layout.size
    cells = whole_cells(side, stride)
    return min(cells, layout.size[0]), min(cells, layout.size[1])


def _draw_view(
    photo: Photo,
    boxes: Tensor,
    layout: Layout,
    size: tuple[int, int],
    draw: random.Random,
    varied: bool = True,
) -> View:
    zoom, stretch = (varied * draw.uniform(-limit, limit) for limit in (ZOOM, STRETCH))
    x, y = draw.random() * photo.width, draw.random() * photo.height
    levels, box = layout.windows(photo), None
    window = draw.choice(levels)
    if draw.random() < OBJECT_SHARE and len(boxes):
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        box = boxes[(centres - torch.tensor([x, y])).norm(dim=1).argmin()].tolist()
        length = max(box[2] - box[0], box[3] - box[1])
        window = next((one for one in levels if length <= CONTEXT * OVERLAP * one[0]), levels[-1])
    width = max(round(window[0] * size[0] / layout.size[0] * math.exp(zoom + stretch)), 1)
    height = max(round(window[1] * size[1] / layout.size[1] * math.exp(zoom - stretch)), 1)
    left = _place(x, width, photo.width, box and box[0::2])
    top = _place(y, height, photo.height, box and box[1::2])
    return View(photo, (left, top, left + width, top + height), size)


def _place(centre: float, window: int, length: int, span: list[float] | None) -> int:
    """Along one axis, where a window starts: around `centre`, but moved until it holds `span`."""
    if window >= length:
        return round(centre / length * (length - window))
    start, step = centre - window / 2, MOVE * window
    if span:
        first, last = sorted((span[1] - window, span[0]))
        start += step * math.ceil(max(first - start, 0) / step)
        start -= step * math.ceil(max(start - last, 0) / step)
        start = max(start, first)
    return round(min(max(start, 0), length - window))
