"""A measure of boxes that needs no true ones, as the objective of a sweep."""

from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from wsl.core.boxes import Detections
from wsl.core.collection import ABSENT, PRESENT, Collection
from wsl.core.threads import in_threads
from wsl.data.store import Store
from wsl.regions.pooling import box_masks


def tightness(found: Detections, collection: Collection, tokens: Store, means: Tensor) -> float:
    """The correlation, over a photo's tokens, of "is in a box of the class" with "looks like it".

    A class's look is the mean token of its photos, less that of its negatives; `means` has each
    photo's. It depends on no setting but the backbone, so runs with one backbone can be compared.
    The result is a mean over photos, and then over classes.
    """
    present, absent = (normalize(collection.labels.T.eq(k).float(), p=1) for k in (PRESENT, ABSENT))
    looks = (present - absent) @ means
    rows = found.rows_by_image(len(collection.photos))

    def correlations(image: int) -> dict[int, float]:
        photo, own, result = collection.photos[image], found[rows[image]], {}
        grid = tokens.read(photo.digest, "tokens")["tokens"].float()
        masks = box_masks(own.box / photo.extent, *grid.shape[:2])
        for label in own.label.unique().tolist():
            inside, look = masks[own.label == label].amax(dim=0), grid.flatten(0, 1) @ looks[label]
            result[label] = cosine_similarity(
                inside - inside.mean(), look - look.mean(), dim=0
            ).item()
        return result

    photos = list(in_threads(correlations, range(len(rows))))
    labels = torch.unique(found.label).tolist()
    return fmean(fmean(one[label] for one in photos if label in one) for label in labels)
