"""The same picture in files with other bytes: saved again, converted or scaled."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Photo
from wsl.data.images import open_photo

log = logging.getLogger(__name__)

CANDIDATES = 4  # for each photo, so that frames of one fixed camera cost no more than other photos
FEW_PHOTOS = 1000  # all pairs of so many are compared sooner than SciPy is imported
# The largest difference, in grey levels, that saving again or scaling makes to any pixel.
SKETCH_TOLERANCE, DETAIL_TOLERANCE = 5, 24
DETAIL = 96  # the side at which two photos are compared, so that a small object still shows
# For a split, a missed copy costs more than a false one, so photos are compared more coarsely.
# On 50 VOC photos, copies differed by up to 25 levels, and on average by 0.07 of their contrast.
# Other photos differed by 74 levels or more.
OUTLINE, OUTLINE_TOLERANCE, MAX_MEAN_DIFFERENCE = 32, 40, 0.1


def spare_copies(photos: Sequence[Photo], labels: Tensor) -> Tensor:
    """A copy of a tagged photo is no negative of that tag: its label becomes UNKNOWN.

    It is not given the tag, since two photos may differ by an object too small to see here.
    """
    if not labels.numel():
        return labels
    labels, spared, detail = labels.clone(), set(), _miniatures(photos, DETAIL, None)
    for image, other in _candidates(photos):
        clash = (labels[image] == ABSENT) & (labels[other] == PRESENT)
        if clash.any() and np.abs(detail(image) - detail(other)).max() <= DETAIL_TOLERANCE:
            labels[image, clash] = UNKNOWN
            spared.add((photos[image].name, photos[other].name))
    if spared:
        log.warning(
            "%d photos look the same as one with other tags, and are no negatives of those. "
            "The first is %s, like %s.",
            len(spared),
            *min(spared),
        )
    return labels


def copy_groups(photos: Sequence[Photo]) -> list[list[int]]:
    """Every photo's number, in one list with those of its copies."""
    from scipy.cluster.hierarchy import DisjointSet

    distinct = list({photo.digest: photo for photo in photos}.values())
    sets = DisjointSet(photo.digest for photo in distinct)
    outline = _miniatures(distinct, OUTLINE, 2 * OUTLINE)
    for image, other in _candidates(distinct):
        keys = distinct[image].digest, distinct[other].digest
        if not sets.connected(*keys) and _look_alike(outline(image), outline(other)):
            sets.merge(*keys)
    groups = defaultdict(list)
    for image, photo in enumerate(photos):
        groups[sets[photo.digest]].append(image)
    return list(groups.values())


def _candidates(photos: Sequence[Photo]) -> list[tuple[int, int]]:
    """Each photo with those whose sketches are nearest, and near enough."""
    if not all(photo.sketch for photo in photos):
        return []
    sketches = np.stack([np.frombuffer(photo.sketch, np.uint8) for photo in photos])
    if len(photos) <= FEW_PHOTOS:
        distances = torch.pdist(torch.from_numpy(sketches).float(), torch.inf)
        if (distances > SKETCH_TOLERANCE).all():
            return []
    from scipy.spatial import KDTree

    _, nearest = KDTree(sketches).query(
        sketches, CANDIDATES + 1, p=np.inf, distance_upper_bound=SKETCH_TOLERANCE + 0.5
    )
    pairs = ((image, other) for image, row in enumerate(nearest.tolist()) for other in row)
    return [(image, other) for image, other in pairs if image != other < len(photos)]


def _miniatures(photos: Sequence[Photo], side: int, source: int | None) -> Callable[[int], Any]:
    """Each photo as a square of `side`, decoded as `open_photo` does for `source`."""

    @lru_cache(maxsize=1000)
    def miniature(image: int) -> Any:
        small = open_photo(photos[image], source).resize((side, side), Image.Resampling.BILINEAR)
        return np.asarray(small, np.int16)

    return miniature


def _look_alike(a: np.ndarray, b: np.ndarray) -> bool:
    difference = np.abs(a - b)
    close = difference.mean() <= MAX_MEAN_DIFFERENCE * a.std()
    return bool(close and difference.max() <= OUTLINE_TOLERANCE)
