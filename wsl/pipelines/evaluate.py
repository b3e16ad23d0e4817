"""`eval.py`: score a run, or anyone's detections, against true boxes."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from wsl.core.boxes import Detections
from wsl.core.collection import ABSENT, PRESENT, Collection
from wsl.core.errors import WslError, check_choice
from wsl.core.ranks import spread
from wsl.data.results import read_results
from wsl.data.source import Source
from wsl.evaluation.matching import Matches, by_names, shortlist, transfer, winners
from wsl.evaluation.metrics import score_threshold
from wsl.evaluation.precision import coco_ap
from wsl.mining.examples import Found
from wsl.models.loading import find, load
from wsl.models.model import THRESHOLD, Model
from wsl.outputs.report import Report
from wsl.pipelines.matching import matched_classes
from wsl.pipelines.publish import check_exports, write_boxes, write_report
from wsl.pipelines.run import Run
from wsl.pipelines.stages import Extraction, announce, in_pixels, read_source, record_scores
from wsl.regions.extractor import Sample
from wsl.text.synonyms import Synonyms

log = logging.getLogger(__name__)

LOWEST_SCORE = 0.002  # average precision gains from unsure boxes too
LOWEST_SHOWN = 0.25


def evaluate(cfg: DictConfig) -> dict[str, float]:
    """A run with a model detects without tags. One without is scored by its `annotations.json`."""
    if (cfg.run is None) == (cfg.results is None):
        raise WslError("Give either run=<a run's folder> or results=<a COCO file>.")
    check_choice("match", cfg.match, ("names", "best"))
    run, given = Run(cfg), Path(str(cfg.results if cfg.run is None else cfg.run)).expanduser()
    if not given.exists():
        raise WslError(f"{given}: no such path.")
    run.protect(given / "annotations.json" if given.is_dir() else given)
    source = read_source(run)
    if not source.collection.stills:
        raise WslError("eval.py is for still images. train.py scores video, given data.truth=...")
    if source.truth is None:
        raise WslError(f"{source.collection.origin} has no true boxes. Use data=voc or data=coco.")
    check_exports(run, source.collection)
    trained, found = None, Detections.join([])
    if cfg.run is not None and find(given).exists():
        trained = load(given, cfg.device, cfg.precision)
        concepts, clusters = trained.classes, trained.clusters
    else:
        file = given if cfg.run is None else given / "annotations.json"
        (found, concepts), clusters = read_results(file, source.collection), []
    if cfg.match == "best":
        matches = best_matches(run, trained, _selection(run))
        matches = {name: matches[name] for name in source.collection.classes if name in matches}
    else:
        matches = by_names(concepts, source.collection.classes, Synonyms(cfg.synonyms), clusters)
    source = matched_classes(source, matches, concepts)
    with run.started():
        if trained is not None:
            announce(source, trained.device)
            found = detect(run, trained, source.collection, matches)
        found = transfer(found, matches, source.collection.classes)
        write_boxes(run, "detections.json", found, source.collection)
        _write_matches(run, {name: [concepts[k] for k in own] for name, own in matches.items()})
        curves = record_scores(run, found, source)
        assert source.truth is not None
        with run.stage("evaluation"):
            run.metrics |= coco_ap(found, source.truth, len(source.collection.photos))
            absent = source.collection.labels == ABSENT
            run.metrics |= score_threshold(found, source.truth, absent, THRESHOLD)
        log.info(
            "COCO AP %.1f, AP50 %.1f", *(100 * run.metrics[f"coco/{k}"] for k in ("ap", "ap50"))
        )
        if cfg.report:
            shown = found[found.score >= LOWEST_SHOWN] if trained else found
            parts = (source.collection, shown, source.skipped, run.metrics)
            write_report(run, Report(run.title, *parts, curves=curves, clusters=clusters))
    return run.metrics


def detect(run: Run, trained: Model, collection: Collection, matches: Matches) -> Detections:
    """The boxes of the matched concepts, under the model's own labels."""
    among = torch.tensor(sorted({label for labels in matches.values() for label in labels}))

    def one(sample: Sample) -> Found:
        found = trained.detect(sample, among)
        return found[found.score >= LOWEST_SCORE]

    return in_pixels(_over_photos(run, trained, collection, one), collection.photos)


def best_matches(run: Run, trained: Model | None, selection: Source) -> Matches:
    if trained is None:
        raise WslError("match=best needs run=<the folder of a run with a model>.")
    collection = selection.collection
    assert selection.truth is not None
    presence = torch.stack(_over_photos(run, trained, collection, trained.presence))
    rivals = shortlist(presence, collection.labels == PRESENT, collection.classes)
    found = detect(run, trained, collection, rivals)
    return winners(found, selection.truth, collection.classes, rivals)


def _selection(run: Run) -> Source:
    split = run.config["select_on"]
    if run.config["data"].get("split", split) == split:
        raise WslError(
            f"match=best chooses concepts by the true boxes of select_on={split}, so it must be "
            "scored on another split. Set data.split=test, or another select_on."
        )
    return read_source(run, split=split)


def _over_photos(
    run: Run, trained: Model, collection: Collection, task: Callable[[Sample], Any]
) -> list[Any]:
    """Features go through the store, so that runs with one backbone share them."""
    extraction = Extraction(run, collection.photos)
    extraction.extractors = trained.extractors()
    stores = {stage: extraction[stage] for stage in extraction.extractors}
    samples = [Sample(photo, stores, trained.device) for photo in collection.photos]
    with run.stage("detection"):
        return spread("Detecting", task, samples)


def _write_matches(run: Run, names: dict[str, list[str]]) -> None:
    chosen_on = run.config["select_on"] if run.config["match"] == "best" else None
    content = {"format_version": 1, "chosen_with_true_boxes_of": chosen_on, "matches": names}
    run.write("matches.json", json.dumps(content, indent=1, ensure_ascii=False))
    if chosen_on:
        log.info("Each class's concept was chosen with the true boxes of %s.", chosen_on)
