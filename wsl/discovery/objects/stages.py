"""The stages that mine objects, in the order in which they run, on a bounded sample of photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from wsl.core.boxes import Detections, Instances
from wsl.core.collection import Collection
from wsl.discovery.examples import Example
from wsl.discovery.feedback import Feedback
from wsl.discovery.objects.miner import ObjectMiner
from wsl.discovery.objects.outlining import Outliner
from wsl.discovery.objects.regions import Regions, read_regions
from wsl.discovery.objects.selection import outlines, select
from wsl.discovery.objects.teaching import like_corrections
from wsl.engine import ranks
from wsl.regions.appearance import Appearance
from wsl.regions.extraction import Extraction

REFUTED = 0.3  # of its score is left to a guess whose class the sample did not uphold


@dataclass(frozen=True)
class Mined:
    """Boxes in fractions, each class's `terms`, and the `outlines` of each photo that was mined."""

    boxes: Detections
    terms: dict[str, Tensor]
    outlines: dict[int, Tensor]


def describe_photos(extraction: Extraction, images: list[int], guesses: list[Instances]) -> Regions:
    """The regions of some of an extraction's photos, with a guess's boxes for each of those."""
    run, photos = extraction.run, [extraction.photos[image] for image in images]
    assert extraction.backbone is not None
    outliner = Outliner(run.dtype, photos, guesses)
    appearance = Appearance(extraction.backbone, run.dtype)
    part = Extraction(run, photos)
    part.extractors = {"objects": outliner, "appearance": appearance}
    part.stores["tokens"] = extraction["tokens"]
    stores = part["appearance"], part["tokens"]
    with run.stage("guesses"):
        return read_regions(run, outliner, appearance, stores)


def mine_objects(
    extraction: Extraction,
    collection: Collection,
    sample: list[int],
    examples: Sequence[Example],
    guessed: Detections,
    feedback: Feedback,
) -> Mined:
    """Outside the `sample`, the guesses stay."""
    run, part = extraction.run, collection.with_photos(sample)
    everyones = Instances.split(guessed, len(examples))
    guesses, heat = [everyones[i] for i in sample], [examples[i].heat for i in sample]
    known = feedback.among(sample)
    regions = describe_photos(extraction, sample, guesses)

    def mine() -> tuple[Detections, dict[str, Tensor]]:
        miner = ObjectMiner(regions, part, heat, guesses, known, run.device, run.seed)
        scores = miner.scores()
        found = select(regions, miner.bags, scores.total, part.min_objects())
        found = like_corrections(found, known.corrected)
        found = replace(found, image=torch.tensor(sample)[found.image])
        others = guessed[~torch.isin(guessed.image, torch.tensor(sample))]
        score = others.score.where(scores.upheld[others.label], REFUTED * others.score)
        found = Detections.join([found, replace(others, score=score)]).by_image()
        return found, miner.terms(scores)

    with run.stage("mining"):
        return Mined(*ranks.from_first(mine), dict(zip(sample, outlines(regions), strict=True)))
