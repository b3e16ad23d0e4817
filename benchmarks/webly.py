"""The studies of Ni et al. 2017. Further arguments go to `train.py`, with `experiment=webly`.

    python benchmarks/webly.py rounds coco runs/rounds          # Figure 6: recall by MIL round
    python benchmarks/webly.py refinement coco runs/refinement  # Figures 5 and 7: precision, recall
    python benchmarks/webly.py ablations captions.csv runs/ablations --voc VOC2007
    python benchmarks/webly.py recall coco runs/web             # of any finished caption run

`refinement` trains on two thirds of the photos and tests on the rest. Its third curve is the
paper's upper bound, which trains on true boxes.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from harness import config, figure, made, source_of
from pytorch_lightning.callbacks import LambdaCallback
from torch import Tensor

from wsl.core.boxes import Detections, paired_iou
from wsl.core.collection import ABSENT, PRESENT
from wsl.data.readers.coco import read_coco
from wsl.data.readers.voc import read_voc
from wsl.data.results import read_results
from wsl.data.source import Listing, Source, assemble
from wsl.evaluation.localisation import MIN_IOU
from wsl.evaluation.matching import by_names, transfer
from wsl.evaluation.precision import Curve, voc_curves
from wsl.jobs.detection import Detection
from wsl.jobs.scoring import as_named, matched_classes
from wsl.jobs.settings import TrainSettings
from wsl.text.synonyms import Synonyms
from wsl.webly.instances import training_set
from wsl.webly.method import Webly
from wsl.webly.mil import Keys, MilLearner

SHOWN = ("person", "airplane", "car", "tv")  # the paper's people, airplane, vehicle and monitor
ABLATIONS = {
    "Every step": [],
    "Top 1, not counts": ["mil.counts=false"],
    "No concept pruning": ["concepts.least_ap=0"],
    "No patch pruning": ["patches.enabled=false"],
}


def start(data: str, out: Path, *overrides: str) -> TrainSettings:
    """A study's runs share its folder, and write nothing there but their concepts and logs."""
    return config("train", out, data, "experiment=webly", *overrides)


def named_curves(found: Detections, source: Source) -> dict[str, Curve]:
    assert source.truth is not None
    return {source.collection.classes[k]: c for k, c in voc_curves(found, source.truth).items()}


def tested(
    experiment: Webly, learner: MilLearner, planes: Tensor, test: Source
) -> dict[str, Curve]:
    model = experiment.model(learner, planes)
    matches = by_names(model.classes, test.collection.classes, Synonyms(), model.clusters)
    test = matched_classes(test, matches, model.classes)
    found = Detection(experiment.run, model, test).boxes(matches)
    return named_curves(transfer(found, matches, test.collection.classes), test)


def mean_ap(curves: dict[str, Curve]) -> float:
    return 100 * fmean(curve.eleven_point() for curve in curves.values())


def recalls(found: Detections, source: Source) -> dict[str, float]:
    return {
        name: 100 * c.recall[-1:].sum().item() for name, c in named_curves(found, source).items()
    }


def recall(data: str, run: Path) -> None:
    """A photo's captions name a class exactly if the run has a box for it there."""
    source = assemble(read_coco(data))
    found, concepts = read_results(run / "annotations.json", source.collection)
    labels = torch.full((len(source.collection.photos), len(concepts)), ABSENT)
    labels[found.image, found.label] = PRESENT
    learnt = replace(source.collection, classes=concepts, labels=labels)
    found, source = as_named(found, learnt, source, Synonyms())
    assert source.truth is not None
    each, objects = recalls(found, source), source.truth.label[~source.truth.ignore].tolist()
    pooled = fmean(each[source.collection.classes[label]] for label in objects)
    print(", ".join(f"{name} {value:.0f}" for name, value in each.items()))
    print(
        f"Recall: {fmean(each.values()):.1f} over {len(each)} classes, {pooled:.1f} of all objects"
    )


def rounds(data: str, out: Path, overrides: Sequence[str]) -> None:
    run = start(data, out, "data=coco", *overrides)
    source, history = source_of(run), []
    experiment = made(Webly, run, source.collection)
    learner = experiment.learner()

    def record(*_: object) -> None:
        found = experiment.boxes(learner, learner.head.planes())
        history.append(recalls(*as_named(found, experiment.collection, source, Synonyms())))
        print(f"Round {len(history) - 1}: mean recall {fmean(history[-1].values()):.1f}")

    for checkpoint in out.glob("checkpoints/mil-*.ckpt"):  # or there would be no rounds to watch
        checkpoint.unlink()
    experiment.train(learner, LambdaCallback(on_train_start=record, on_train_epoch_end=record))
    with figure(out / "recall_by_round.png", 1) as (panel,):
        for name in history[0].keys() & set(SHOWN):
            panel.plot([one[name] for one in history], label=name)
        panel.plot([fmean(one.values()) for one in history], "k--", label="mean of all classes")
        panel.set(xlabel="MIL round", ylabel="Recall of the key instances (%)")
        panel.legend()


def true_keys(experiment: Webly, keys: Iterator[Keys], source: Source) -> Iterator[Keys]:
    """Where a concept has true boxes, their best proposals replace its key instances."""
    truth, photos = source.truth, source.collection.photos
    assert truth is not None
    matches = by_names(experiment.collection.classes, source.collection.classes, Synonyms())
    label_of = {k: source.collection.classes.index(n) for n, own in matches.items() for k in own}
    for part in keys:
        assert part.batch.boxes is not None
        for row, (bag, concept) in enumerate(
            zip(part.bag.tolist(), part.concept.tolist(), strict=True)
        ):
            if concept in label_of:
                image = int(part.images[bag])
                own = (truth.image == image) & (truth.label == label_of[concept]) & ~truth.ignore
                boxes = part.batch.boxes[bag].cpu() * photos[image].extent
                iou, best = paired_iou(truth.box[own, None], boxes).max(dim=1)
                part.marked[row] = False
                part.marked[row, best[iou >= MIN_IOU]] = True
        yield part


def refinement(data: str, out: Path, overrides: Sequence[str]) -> None:
    listing, run = read_coco(data), start(data, out, "data=coco", *overrides)
    learning = [entry for number, entry in enumerate(listing.entries) if number % 3]
    source, test = (assemble(replace(listing, entries=e)) for e in (learning, listing.entries[::3]))
    experiment = made(Webly, run, source.collection)
    learner = experiment.learner()
    experiment.train(learner)
    planes = learner.head.planes()
    upper = training_set(true_keys(experiment, learner.keys(planes), source), learner.labels, 0)
    variants = {
        "No refinement": planes,
        "Refinement": experiment.refined(learner),
        "Refinement on true boxes (upper bound)": experiment.refinement.fit(*upper, planes, 0),
    }
    curves = {name: tested(experiment, learner, p, test) for name, p in variants.items()}
    shown = [name for name in SHOWN if name in curves["Refinement"]]
    for name, own in curves.items():
        print(f"{name}: mAP {mean_ap(own):.1f} over {len(own)} classes")
    with figure(out / "precision_recall.png", 1) as (panel,):
        for name in shown:
            panel.plot(
                curves["Refinement"][name].recall, curves["Refinement"][name].precision, label=name
            )
        panel.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        panel.legend()
    with figure(out / "refinement.png", len(shown)) as panels:
        for panel, name in zip(panels, shown, strict=True):
            for variant, own in curves.items():
                panel.plot(own[name].recall, own[name].precision, label=variant)
            panel.set(title=name, xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        panels[0].legend()


def ablations(data: str, out: Path, voc: Listing, overrides: Sequence[str]) -> None:
    """mAP with `match=names`, on every third image of VOC trainval."""
    test = assemble(replace(voc, entries=voc.entries[::3]))
    source = source_of(start(data, out, "data=table"))
    for name, changes in ABLATIONS.items():
        experiment = made(
            Webly, start(data, out, "data=table", *overrides, *changes), source.collection
        )
        learner = experiment.learner()
        experiment.train(learner)
        variants = {name: experiment.refinement}
        if not changes:
            variants["No refinement"] = replace(experiment.refinement, enabled=False)
            variants["Refinement with β = 0"] = replace(experiment.refinement, within=0.0)
        for title, settings in variants.items():
            experiment.refinement = settings
            planes = experiment.refined(learner)
            print(
                f"{title}: mAP {mean_ap(tested(experiment, learner, planes, test)):.1f}", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["rounds", "refinement", "ablations", "recall"])
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--voc", help="for ablations")
    options, overrides = parser.parse_known_args()
    if options.study == "recall":
        recall(options.data, options.out)
    elif options.study == "ablations":
        ablations(options.data, options.out, read_voc(options.voc), overrides)
    else:
        (rounds if options.study == "rounds" else refinement)(options.data, options.out, overrides)


if __name__ == "__main__":
    main()
