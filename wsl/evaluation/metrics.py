"""The flat mapping that becomes `metrics.json`."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from wsl.core.boxes import Detections, Truth
from wsl.evaluation.localisation import corloc
from wsl.evaluation.precision import voc_curves


def score_boxes(found: Detections, truth: Truth, classes: Sequence[str]) -> dict[str, float]:
    """CorLoc and VOC's two kinds of AP, as fractions. A mean is over classes that have objects."""
    curves = voc_curves(found, truth)

    def named(mean: str, prefix: str, values: Mapping[int, float]) -> dict[str, float]:
        each = {f"{prefix}/{classes[label]}": value for label, value in values.items()}
        return {mean: fmean(each.values()), **each}

    return {
        **named("corloc", "corloc", corloc(found, truth)),
        **named("map", "ap", {label: curve.eleven_point() for label, curve in curves.items()}),
        "map_all_points": fmean(curve.all_point() for curve in curves.values()),
    }
