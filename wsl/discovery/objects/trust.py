"""How far to trust each class's boxes, with no true box to check them by."""

import torch
from torch import Tensor

from wsl.core.boxes import Detections
from wsl.core.collection import Collection
from wsl.core.evidence import Verdict

# Mining estimates CorLoc by a line over a class's mean best score. `benchmarks/objects.py` fits it.
AT_ZERO, SLOPE = 0.16, 0.069
SURE = 0.8  # the mean best score, once they are redrawn, of boxes that the detector fully confirms
GOOD, FAILED = 0.7, 0.4
MIN_PHOTOS = 10  # with a class and without it; the line was not fitted on fewer
FIX = "Correct some of its photos in the report, and train again."
# What a term of the score is in a class that went well, and what to say where it falls shortest.
FAULTS = {
    "evidence": (-0.8, "It is confused with other things. Add photos that show it alone."),
    "quality": (1.6, f"Its boxes have no clear outline. {FIX}"),
    "contrast": (2.2, "It does not stand out from its scene. Add photos of that scene without it."),
    "group": (-0.1, f"Its boxes may hold several objects. {FIX}"),
    "likeness": (5.5, f"Its photos disagree on what to box. {FIX}"),
}
UNCONFIRMED = f"The detector does not find its boxes again, so they may show unlike things. {FIX}"


def confirmation(redrawn: Detections, classes: int) -> Tensor:
    """How far the detector bears out each class's boxes, from 0 to 1."""
    best, _ = redrawn.best()
    means = torch.zeros(classes).scatter_reduce(
        0, best.label, best.score, "mean", include_self=False
    )
    return (means / SURE).clamp(max=1)


def verdicts(
    terms: dict[str, Tensor], collection: Collection, confirmed: Tensor | None = None
) -> dict[str, Verdict]:
    """`terms` are each class's means of what its best regions' scores are the sums of.

    Trust is the mean of mining's estimate and the detector's `confirmation`. Mining does not know
    what redrawing mended, and the detector confirms a fault too if every photo has it. So a class
    is good only by both.
    """
    mined = (AT_ZERO + SLOPE * torch.stack(list(terms.values())).sum(dim=0)).clamp(0, 1)
    shortfall = torch.stack([usual - terms[name] for name, (usual, _) in FAULTS.items()])
    advice, result = [text for _, text in FAULTS.values()], {}
    for label, name in enumerate(collection.classes):
        own = float(mined[label])
        seen = own if confirmed is None else float(confirmed[label])
        fault = UNCONFIRMED if seen < own else advice[int(shortfall[:, label].argmax())]
        trust = (own + seen) / 2
        counts = len(collection.positives(label)), len(collection.negatives(label))
        if trust < FAILED and counts[0] >= MIN_PHOTOS:  # fewer cannot show that they are alike
            result[name] = Verdict(trust, "failed", fault)
        elif min(counts) < MIN_PHOTOS:
            few = "with" if counts[0] < MIN_PHOTOS else "without"
            result[name] = Verdict(
                trust, "check", f"Too few photos are {few} it to tell. Add some."
            )
        elif min(own, seen) < GOOD:
            result[name] = Verdict(trust, "check", fault)
        else:
            result[name] = Verdict(trust, "good")
    return result
