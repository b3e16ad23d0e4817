"""What each part of object mining gives, and how well trust follows the truth.

python benchmarks/objects.py runs/objects DOMAINS/aerial DOMAINS/chess

Each folder is a set in COCO's layout. The figures are CorLoc on its `train`, before the cascade.
The row with corrections simulates them from true boxes, and scores only the other photos.
"""

import argparse
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from domains import BOXED, class_by_class, scored_classes
from harness import config, source_of
from scipy.stats import spearmanr
from trust import report

from wsl.core.boxes import Detections, Instances
from wsl.discovery.feedback import Feedback
from wsl.discovery.method import Tags
from wsl.discovery.objects.cues import WEIGHTS
from wsl.discovery.objects.miner import ObjectMiner, Scores
from wsl.discovery.objects.selection import select
from wsl.discovery.objects.stages import describe_photos
from wsl.discovery.objects.teaching import like_corrections
from wsl.discovery.objects.trust import verdicts
from wsl.evaluation.localisation import corloc
from wsl.evaluation.metrics import score_boxes
from wsl.evaluation.tightness import tightness
from wsl.jobs.session import make_run
from wsl.outputs.tables import aligned

WITHOUT = {
    "saliency": ("quality", "votes", "area", "attention", "border"),
    "parts, wholes and groups": ("part", "whole", "group"),
    "heat contrast": ("contrast",),
}


def ablations(miner: ObjectMiner) -> Iterator[tuple[str, ObjectMiner]]:
    blind, ones = copy(miner), torch.ones_like(miner.bags.probability)
    blind.bags = replace(miner.bags, probability=ones, among_tags=ones)
    blind.likeness = copy(miner.likeness)
    blind.likeness.negatives = torch.zeros_like(miner.likeness.negatives)
    yield "negative mining", blind
    alone = copy(miner)
    alone.rounds = 0
    yield "likeness", alone
    for name, cues in WITHOUT.items():
        other = copy(miner)
        other.weights = miner.weights * torch.tensor([cue not in cues for cue in WEIGHTS])
        yield name, other


def measure(folder: Path, given: argparse.Namespace) -> tuple[dict[str, float], np.ndarray]:
    """CorLoc by row, and each scored class's mean best score and CorLoc."""
    cache = [f"cache={given.cache}"] if given.cache else []
    job = config("train", given.out / folder.name, folder, "data=coco", "data.split=train", *cache)
    source, run = source_of(job), make_run(job, job.seed)
    method, truth = Tags(run, source.collection, job.experiment), source.truth
    assert truth is not None
    collection, count = method.collection, len(method.collection.photos)
    truth = replace(truth, box=truth.box / collection.extents()[truth.image])
    labels = [collection.classes.index(name) for name in scored_classes(collection)]
    guessed = method.guesser.guess(collection, {})
    guesses, heat = Instances.split(guessed, count), [e.heat for e in method.guesser.examples]
    regions = describe_photos(method.extraction, list(range(count)), guesses)

    def mean(found: Detections, left_out: list[int]) -> float:
        shares = corloc(found, truth[~torch.isin(truth.image, torch.tensor(left_out))])
        return 100 * fmean(shares[label] for label in labels)

    def boxes(miner: ObjectMiner, scores: torch.Tensor) -> Detections:
        return select(regions, miner.bags, scores, collection.min_objects())

    def objectives(found: Detections, scores: Scores) -> list[float]:
        """What a sweep could maximise, beside what it should."""
        extraction, judged = method.extraction, verdicts(miner.terms(scores), collection)
        means = torch.stack(extraction["whole"].read_many(collection.digests(), "features"))
        return [
            score_boxes(found, truth, collection.classes)["map"],
            tightness(collection.in_pixels(found), collection, extraction["tokens"], means),
            fmean(verdict.trust for verdict in judged.values()),
        ]

    miner = ObjectMiner(regions, collection, heat, guesses, Feedback(), run.device, run.seed)
    scores = miner.scores()
    found = boxes(miner, scores.total)
    rows = {"the guesses": mean(guessed, []), "object mining": mean(found, [])}
    judged = [objectives(found, scores)]
    for name, other in ablations(miner):
        own = other.scores()
        rows[f"without {name}"] = mean(chosen := boxes(other, own.total), [])
        judged.append(objectives(chosen, own))
    print(f"{folder.name}: AP50, tightness and trust of each row", np.round(judged, 3), sep="\n")
    print("Spearman with AP50: tightness {:.2f}, trust {:.2f}".format(*spearmanr(judged)[0][0, 1:]))
    drawn = truth[~truth.ignore]
    counts = torch.zeros(collection.labels.shape, dtype=torch.long)
    counts.index_put_((drawn.image, drawn.label), torch.tensor(1), accumulate=True)
    counted = select(regions, miner.bags, scores.total, counts.maximum(collection.min_objects()))
    for title, picks in (("tags", found), ("true counts", counted)):
        metrics = score_boxes(picks, truth, collection.classes)
        print(f"From {title}: AP50 {100 * metrics['map']:.1f}, recall {100 * metrics['found']:.1f}")
    plain = Detections(drawn.image, drawn.label, drawn.box, torch.ones(len(drawn))).by_image()
    fixed, parts = class_by_class(collection, BOXED), Instances.split(plain, count)
    known = {image: parts[image] for image in fixed}
    taught = ObjectMiner(regions, collection, heat, guesses, Feedback(known), run.device, run.seed)
    corrected = like_corrections(boxes(taught, taught.scores().total), known)
    rows[f"with {BOXED} photos corrected"] = mean(corrected, fixed)
    totals, shares = torch.stack(list(miner.terms(scores).values())).sum(0), corloc(found, truth)
    return rows, np.array([(float(totals[label]), shares[label]) for label in labels])


def report_trust(classes: list[np.ndarray]) -> None:
    """Each set is judged by a line that was fitted on the others."""
    held_out = []
    for number, own in enumerate(classes):
        x, y = np.concatenate(classes[:number] + classes[number + 1 :]).T
        held_out.append(np.polyval(np.polyfit(x, y, 1), own[:, 0]))
    estimate, (total, share) = np.concatenate(held_out), np.concatenate(classes).T
    print("Trust over all sets: slope {:.3f}, at zero {:.3f}".format(*np.polyfit(total, share, 1)))
    report(estimate, share)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--cache", type=Path)
    given = parser.parse_args()
    tables, classes = zip(*(measure(folder, given) for folder in given.sets), strict=True)
    lines = [[row, *(f"{table[row]:.1f}" for table in tables)] for row in tables[0]]
    print(aligned(("CorLoc", *(folder.name for folder in given.sets)), lines))
    if len(classes) > 1:
        report_trust(list(classes))


if __name__ == "__main__":
    main()
