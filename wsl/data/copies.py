"""The same picture in files with other bytes: saved again, converted or scaled."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from torch import Tensor

from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Photo
from wsl.data.images import open_photo

log = logging.getLogger(__name__)

CANDIDATES = 4  # for each photo, so that frames of one fixed camera cost no more than other photos
SKETCH_TOLERANCE, DETAIL_TOLERANCE = 5, 24  # in grey levels, for the largest difference
DETAIL = 96


def spare_copies(photos: Sequence[Photo], labels: Tensor) -> Tensor:
    """A copy of a tagged photo is no negative of that tag: its label becomes UNKNOWN.

    It is not given the tag, since two photos may differ by an object too small to see here.
    """
    if not labels.numel() or not all(photo.sketch for photo in photos):
        return labels

    @lru_cache(maxsize=1000)
    def detail(image: int) -> Any:
        small = open_photo(photos[image]).resize((DETAIL, DETAIL), Image.Resampling.BILINEAR)
        return np.asarray(small, np.int16)

    sketches = np.stack([np.frombuffer(photo.sketch, np.uint8) for photo in photos])
    _, nearest = KDTree(sketches).query(
        sketches, CANDIDATES + 1, p=np.inf, distance_upper_bound=SKETCH_TOLERANCE + 0.5
    )
    labels, spared = labels.clone(), set()
    for image, place in np.argwhere(nearest < len(photos)).tolist():
        other = int(nearest[image, place])
        if other == image:
            continue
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
