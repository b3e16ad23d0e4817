"""How far to trust each class's boxes, with no true box to check them by."""

import torch
from torch import Tensor

from wsl.core.collection import Collection
from wsl.core.evidence import Verdict

# Trust estimates CorLoc, by a line over a class's mean best score. `benchmarks/objects.py` fits it.
AT_ZERO, SLOPE = 0.16, 0.069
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


def verdicts(terms: dict[str, Tensor], collection: Collection) -> dict[str, Verdict]:
    """`terms` are each class's means of what its best boxes' scores are the sums of."""
    total = torch.stack(list(terms.values())).sum(dim=0)
    shortfall = torch.stack([usual - terms[name] for name, (usual, _) in FAULTS.items()])
    advice, result = [text for _, text in FAULTS.values()], {}
    for label, name in enumerate(collection.classes):
        trust = float((AT_ZERO + SLOPE * total[label]).clamp(0, 1))
        fault = advice[int(shortfall[:, label].argmax())]
        counts = len(collection.positives(label)), len(collection.negatives(label))
        if trust < FAILED and counts[0] >= MIN_PHOTOS:  # fewer cannot show that they are alike
            result[name] = Verdict(trust, "failed", fault)
        elif min(counts) < MIN_PHOTOS:
            few = "with" if counts[0] < MIN_PHOTOS else "without"
            result[name] = Verdict(
                trust, "check", f"Too few photos are {few} it to tell. Add some."
            )
        else:
            result[name] = (
                Verdict(trust, "check", fault) if trust < GOOD else Verdict(trust, "good")
            )
    return result
