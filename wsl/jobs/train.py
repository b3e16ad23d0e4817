"""`train.py`: photos with tags or captions in, boxes out."""

import logging
from dataclasses import replace
from pkgutil import resolve_name

import torch

from wsl.core.boxes import Detections
from wsl.core.collection import Collection
from wsl.core.errors import WslError
from wsl.core.evidence import worst_first
from wsl.core.settings import updated
from wsl.data.corrections import Corrections
from wsl.data.exported import GIVEN
from wsl.data.source import Source, listed
from wsl.detectors.saved import EXPORTABLE, THRESHOLD
from wsl.discovery.settings import MAX_PHOTOS, TagsSettings
from wsl.engine import ranks
from wsl.engine.launch import launch
from wsl.engine.run import Run
from wsl.evaluation.localisation import proposal_recall
from wsl.evaluation.precision import Curve
from wsl.evaluation.tightness import tightness
from wsl.jobs.dry_run import rehearse
from wsl.jobs.folder import TRAINED
from wsl.jobs.forecast import expect, training_stages
from wsl.jobs.publish import (
    ONNX,
    check_exports,
    check_masks,
    check_onnx,
    with_masks,
    write_exports,
    write_report,
)
from wsl.jobs.scoring import as_named, record_scores
from wsl.jobs.session import Session
from wsl.jobs.settings import TrainSettings
from wsl.jobs.sources import announce, read_source
from wsl.loading import load
from wsl.method import Experiment
from wsl.outputs.changes import Changes
from wsl.outputs.coco import SCORE_DECIMALS, coco_json
from wsl.outputs.report import Report
from wsl.outputs.summary import labels_table, suspicions, verdicts_table
from wsl.outputs.tables import csv_text

log = logging.getLogger(__name__)


def train(settings: TrainSettings) -> dict[str, float]:
    if ONNX in listed(settings.export):
        settings = _exportable(settings)
    if settings.dry_run:
        return _dry_run(settings)
    return launch(_train, settings, settings.device, settings.devices, settings.nodes)


def _exportable(settings: TrainSettings) -> TrainSettings:
    """An open kind is settled in the settings, so that another's results are not taken for ours."""
    method = settings.experiment
    kind = None
    if isinstance(method, TagsSettings) and method.detector.rounds:
        certain = method.saved_kind(MAX_PHOTOS)
        kind = certain or EXPORTABLE[0]
        if certain is None:
            method = updated(method, {"detector": {"kind": kind}})
    check_onnx(settings.export, kind)
    return replace(settings, experiment=method)


def _train(settings: TrainSettings) -> dict[str, float]:
    with Session(settings, TRAINED, settings.seed) as session:
        run = session.run
        source = _read(run, settings)
        method = resolve_name(settings.experiment.method)
        experiment: Experiment = method(run, source.collection, settings.experiment)
        session.start(experiment.collection)
        notes = _describe(run, source, experiment.collection)
        expect(run, settings, training_stages(settings, experiment.collection))
        found = experiment.annotate()
        run.metrics |= {f"trust/{name}": one.trust for name, one in experiment.verdicts.items()}
        for name, (header, *rows) in experiment.tables().items():
            run.write(name, csv_text(list(map(str, header)), rows))
        if found is not None and settings.objective == "tightness":
            run.metrics["tightness"] = _tightness(found, experiment)
        if found is not None and not ranks.rank():
            _publish(session, settings, found, experiment, source, notes)
        session.finish()
    return ranks.from_first(lambda: run.metrics)


def _tightness(found: Detections, experiment: Experiment) -> float:
    """In the photos that have tokens."""
    extraction, collection = experiment.extraction, experiment.collection
    known = {photo.id for photo in extraction.photos}
    images = [image for image, photo in enumerate(collection.photos) if photo.id in known]
    collection = collection.with_photos(images)
    means = torch.stack(extraction["whole"].read_many(collection.digests(), "features"))
    return tightness(found.among(images), collection, extraction["tokens"], means)


def _below_given(found: Detections, corrections: Corrections | None) -> Detections:
    """Only a box that a person gave has the score 1, by which it is known when it returns."""
    mistakable = found.score.double().round(decimals=SCORE_DECIMALS) == GIVEN
    if corrections is not None:
        mistakable &= ~torch.isin(found.image, corrections.images)
    return replace(found, score=found.score.masked_fill(mistakable, GIVEN - 10**-SCORE_DECIMALS))


def _publish(
    session: Session,
    settings: TrainSettings,
    found: Detections,
    experiment: Experiment,
    source: Source,
    notes: list[str],
) -> None:
    run, collection = session.run, experiment.collection
    found = _below_given(found, experiment.corrections)
    found = with_masks(run, found, collection) if settings.masks else found
    run.write("annotations.json", coco_json(found, collection))
    curves = _score(run, found, experiment, source)
    threshold = THRESHOLD if settings.threshold is None else settings.threshold
    changes = None
    if experiment.corrections is not None:
        changes = Changes.of(experiment.corrections, found, collection, threshold)
        log.info("%s", changes.text())
    if experiment.verdicts:
        log.info("%s", verdicts_table(experiment.verdicts))
    session.commit()
    model = load(run.folder, "cpu") if ONNX in listed(settings.export) else None
    write_exports(run, settings.export, found, collection, settings.threshold, model)
    if settings.report:
        with run.stage("report"):
            extras = experiment.explanations()
        report = Report(
            *(run.title, collection, found, source.skipped, run.metrics),
            curves=curves,
            notes=notes,
            verdicts=worst_first(experiment.verdicts),
            threshold=threshold,
            command=settings.command,
            corrections=experiment.corrections,
            changes=changes,
            **extras,
        )
        write_report(run, report)


def _dry_run(settings: TrainSettings) -> dict[str, float]:
    if settings.data.arguments.get("download"):
        log.info("A dry run downloads nothing, so it reads only what is already there.")
        settings = updated(settings, {"data": {"download": False}})
    with Session(settings, (), settings.seed) as session:
        run, method = session.run, resolve_name(settings.experiment.method)
        source = _read(run, settings)
        collection = rehearse(method, run, source.collection, settings.experiment)
        _describe(run, source, collection)
        expect(run, settings, training_stages(settings, collection))
        file = session.write_labels_alone(collection)
        log.info("Nothing was trained. The labels, as they were understood, are in %s", file)
    return run.metrics


def _read(run: Run, settings: TrainSettings) -> Source:
    source = read_source(run, settings.data)
    check_exports(settings.export, source.collection)
    check_masks(settings.masks, source.collection)
    _check_objective(settings.objective, source)
    return source


def _describe(run: Run, source: Source, collection: Collection) -> list[str]:
    """Say what will be learnt from, and return the warnings about it."""
    announce(replace(source, collection=collection), run.device)
    if not collection.classes:
        return []
    log.info("%s", labels_table(collection))
    notes = list(suspicions(collection))
    for note in notes:
        log.warning("Warning: %s", note)
    return notes


def _check_objective(name: str | None, source: Source) -> None:
    if name == "tightness":
        if not source.collection.stills:
            raise WslError("objective=tightness is for still images.")
    elif name is not None and source.truth is None:
        raise WslError(f"objective={name} needs true boxes. objective=tightness needs none.")


def _score(run: Run, found: Detections, experiment: Experiment, source: Source) -> dict[str, Curve]:
    if source.truth is None:
        return {}
    if concepts := getattr(experiment, "concepts", None):
        found, source = as_named(found, experiment.collection, source, concepts.synonyms)
    curves = record_scores(run, found, source)
    proposals = experiment.extraction.stores.get("proposals")
    if curves and proposals and source.truth is not None:
        shares = proposals.read_many(source.collection.digests(), "boxes")
        boxes = list(map(torch.mul, shares, source.collection.extents(), strict=True))
        run.metrics["proposal_recall"] = proposal_recall(boxes, source.truth)
    return curves
