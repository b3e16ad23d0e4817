"""Which photos to correct first: typical ones, of the classes and scenes that went worst.

The photos with the lowest scores are mostly oddities, which teach little about the others.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wsl.core.boxes import Detections

PHOTOS, CANDIDATES = 100, 2000  # are named, and are chosen among
# The share of a photo's doubt about a class that is removed by correcting that class in another
# photo: one with nothing else in common, and one that looks the same.
ANY_PHOTO, SAME_PHOTO = 0.1, 0.5
OBJECTS_POWER = 0.5  # more objects teach more, but those of one photo are much alike
MIN_DOUBT = 0.1  # since a confident box may be wrong too


def to_fix(found: Detections, looks: Tensor, trust: Tensor, done: list[int]) -> list[int]:
    """Greedy coverage of the doubt about every tag, in which each class weighs the same.

    Args:
        found: the boxes, with scores from 0 to 1.
        looks: (photos, channels), a description of each whole photo.
        trust: each class's, from 0 to 1.
        done: photos that are corrected already, and have taught what they can.
    """
    tagged = found.image.unique()
    images = tagged[:: 1 + len(tagged) // CANDIDATES]
    images = torch.cat([images, torch.tensor(done, dtype=torch.long)]).unique()
    found = found[torch.isin(found.image, images)]
    cells, shape = (torch.searchsorted(images, found.image), found.label), (len(images), len(trust))
    objects = torch.zeros(shape).index_put_(cells, found.score.float(), accumulate=True)
    present = torch.zeros(shape).index_put_(cells, torch.ones(()))
    doubt = normalize(present, p=1, dim=0) * (MIN_DOUBT + 1 - trust * objects.clamp(max=1))
    vectors = normalize(looks[images] - looks[images].mean(dim=0), dim=1)
    reach = ANY_PHOTO + (SAME_PHOTO - ANY_PHOTO) * (vectors @ vectors.T).clamp(min=0)
    lessons = present * objects.clamp(min=1) ** OBJECTS_POWER
    left, chosen = ~torch.isin(images, torch.tensor(done, dtype=torch.long)), []

    def learn(row: int) -> None:
        doubt.mul_((1 - reach[row, :, None]) ** lessons[row])
        left[row] = False

    for row in (~left).nonzero()[:, 0].tolist():
        learn(row)
    for _ in range(min(PHOTOS, int(left.sum()))):
        learn(row := int((reach @ doubt * lessons).sum(dim=1).where(left, -1).argmax()))
        chosen.append(int(images[row]))
    return chosen
