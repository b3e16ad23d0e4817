"""`eval.py`: score a run, or anyone's detections, against true boxes."""

import logging
from dataclasses import replace
from pathlib import Path

import torch
from omegaconf import DictConfig

from wsl.core.boxes import Detections
from wsl.core.collection import ABSENT, Collection
from wsl.core.compute import across_cores
from wsl.core.errors import WslError
from wsl.core.progress import progress
from wsl.data.results import read_results
from wsl.data.source import Source
from wsl.evaluation.metrics import score_threshold
from wsl.evaluation.precision import coco_ap
from wsl.mining.examples import Found
from wsl.models import model
from wsl.outputs.coco import coco_json
from wsl.pipelines.run import Run
from wsl.pipelines.stages import Extraction, announce, in_pixels, read_source, record_scores

log = logging.getLogger(__name__)

LOWEST_SCORE = 0.002  # average precision gains from unsure boxes too


def evaluate(cfg: DictConfig) -> dict[str, float]:
    """A run with a model detects without tags. One without is scored by its `annotations.json`."""
    if (cfg.run is None) == (cfg.results is None):
        raise WslError("Give either run=<a run's folder> or results=<a COCO file>.")
    run, given = Run(cfg), Path(str(cfg.results if cfg.run is None else cfg.run)).expanduser()
    if not given.exists():
        raise WslError(f"{given}: no such path.")
    run.protect(given / "annotations.json" if given.is_dir() else given)
    source = read_source(run)
    if source.truth is None:
        raise WslError(f"{source.collection.origin} has no true boxes. Use data=voc or data=coco.")
    trained, found = None, Detections.join([])
    if cfg.run is not None and model.find(given).exists():
        trained = model.load(given, cfg.device, cfg.precision)
        classes = trained.classes
    else:
        file = given if cfg.run is None else given / "annotations.json"
        found, classes = read_results(file, source.collection)
    source = _shared_classes(source, classes)
    with run.started():
        if trained is not None:
            announce(source, trained.device)
            found = _detect(run, trained, source.collection)
        names = source.collection.classes
        label = torch.tensor([names.index(name) if name in names else -1 for name in classes])
        found = replace(found, label=label[found.label])[label[found.label] >= 0]
        run.write("detections.json", coco_json(found, source.collection))
        record_scores(run, found, source)
        assert source.truth is not None
        with run.stage("evaluation"):
            run.metrics |= coco_ap(found, source.truth, len(source.collection.photos))
            absent = source.collection.labels == ABSENT
            run.metrics |= score_threshold(found, source.truth, absent, model.THRESHOLD)
        log.info(
            "COCO AP %.1f, AP50 %.1f", *(100 * run.metrics[f"coco/{k}"] for k in ("ap", "ap50"))
        )
    return run.metrics


def _detect(run: Run, trained: model.Model, collection: Collection) -> Detections:
    """Tokens go through the store, so that runs with one backbone share them."""
    store = Extraction(run, collection.photos, trained.spec)["tokens"]

    def one(digest: str) -> Found:
        return trained.detect(store.read(digest, "tokens")["tokens"], LOWEST_SCORE)

    with run.stage("detection"), across_cores() as each:
        digests = [photo.digest for photo in collection.photos]
        found = list(progress("Detecting", each(one, digests), len(digests)))
    return in_pixels(found, collection.photos)


def _shared_classes(source: Source, classes: list[str]) -> Source:
    """Leave out the data set's classes that the detector does not have, and say so."""
    collection, truth = source.collection, source.truth
    assert truth is not None
    kept = [label for label, name in enumerate(collection.classes) if name in classes]
    if not kept:
        raise WslError(
            f"{collection.origin} has none of the detector's classes ({', '.join(classes[:20])})."
        )
    if left_out := [name for name in collection.classes if name not in classes]:
        log.warning("Not scored, since the detector lacks them: %s", ", ".join(left_out))
    truth = truth[torch.isin(truth.label, torch.tensor(kept))]
    return Source(
        replace(
            collection,
            classes=[collection.classes[label] for label in kept],
            class_ids=[collection.class_ids[label] for label in kept],
            labels=collection.labels[:, kept],
        ),
        replace(truth, label=torch.searchsorted(torch.tensor(kept), truth.label)),
        source.skipped,
    )
