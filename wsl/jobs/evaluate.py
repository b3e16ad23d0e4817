"""`eval.py`: score a run, or anyone's detections, against true boxes or against tags alone."""

import json
import logging
from pathlib import Path

from wsl.core.boxes import Detections
from wsl.core.errors import WslError
from wsl.data.results import read_results
from wsl.data.source import Source
from wsl.detectors.saved import model_file
from wsl.engine import ranks
from wsl.engine.launch import launch
from wsl.engine.run import Run
from wsl.evaluation.matching import by_names, transfer
from wsl.jobs.folder import SCORED
from wsl.jobs.forecast import detection_stages, expect
from wsl.jobs.publish import check_exports, check_onnx, write_exports, write_report
from wsl.jobs.scoring import matched_classes, record_detector_scores
from wsl.jobs.session import Session
from wsl.jobs.settings import EvalSettings
from wsl.jobs.sources import announce, read_source
from wsl.outputs.coco import coco_json
from wsl.outputs.report import Report
from wsl.text.synonyms import Synonyms

log = logging.getLogger(__name__)

MIN_SHOWN_SCORE = 0.25  # half the threshold, so that the report shows near misses but no clutter


def evaluate(settings: EvalSettings) -> dict[str, float]:
    """A run with a model detects without tags. One without is scored by its `annotations.json`."""
    given = settings.run or settings.results
    if given is None or (settings.run and settings.results):
        raise WslError("Give either run=<a run's folder> or results=<a COCO file>.")
    settings.check_inputs()
    return launch(_job, settings, settings.device, settings.devices, settings.nodes)


def _job(settings: EvalSettings) -> dict[str, float]:
    with Session(settings, SCORED) as session:
        _evaluate(session, settings, Path(settings.run or settings.results or ""))
        session.finish()
    return ranks.from_first(lambda: session.run.metrics)


def _evaluate(session: Session, settings: EvalSettings, given: Path) -> None:
    run = session.run
    source = read_source(run, settings.data)
    _check_source(source, settings)
    model, found = None, Detections.join([])
    if settings.run is not None and model_file(given).exists():
        # Scoring a file needs neither Lightning nor a backbone, which take seconds to import.
        from wsl.jobs.detection import Detection
        from wsl.loading import load

        model = load(given, settings.device, settings.precision)
        concepts, clusters = model.classes, model.clusters
    else:
        file = given if settings.run is None else given / "annotations.json"
        (found, concepts), clusters = read_results(file, source.collection), []
    check_exports(settings.export, source.collection)
    check_onnx(settings.export, model.kind if model else None)
    classes = source.collection.classes
    if settings.match == "names":
        matches = by_names(concepts, classes, Synonyms(settings.synonyms), clusters)
    elif model is not None:
        matches = Detection(run, model, _selection(run, settings)).best_matches()
        matches = {name: matches[name] for name in classes if name in matches}
    else:
        raise WslError("match=best needs run=<the folder of a run with a model>.")
    source = matched_classes(source, matches, concepts)
    collection = source.collection
    session.start(collection)
    if model is not None:
        announce(source, run.device)
        stages = detection_stages(settings, model, len(collection.photos), cached=True)
        expect(run, settings, stages)
        found = Detection(run, model, source).boxes(matches)
    if ranks.rank():
        return
    found = transfer(found, matches, collection.classes)
    run.write("detections.json", coco_json(found, collection))
    names = {name: [concepts[label] for label in own] for name, own in matches.items()}
    _write_matches(run, settings, names)
    curves = record_detector_scores(run, found, source)
    session.commit()
    write_exports(run, settings.export, found, collection, model=model)
    if settings.report:
        shown = found if model is None else found[found.score >= MIN_SHOWN_SCORE]
        parts = (collection, shown, source.skipped, run.metrics)
        write_report(run, Report(run.title, *parts, curves=curves, clusters=clusters))


def _check_source(source: Source, settings: EvalSettings) -> None:
    origin = source.collection.origin
    if not source.collection.stills:
        raise WslError("eval.py is for still images. train.py scores video, given data.truth=...")
    if not source.collection.classes:
        raise WslError(
            f"{origin} has neither tags nor true boxes, so there is nothing to score against.\n"
            "To find boxes in it, use predict.py."
        )
    if source.truth is None and settings.match == "best":
        raise WslError(f"match=best needs true boxes, and {origin} has none. Use match=names.")


def _selection(run: Run, settings: EvalSettings) -> Source:
    split = settings.select_on
    if settings.data.arguments.get("split", split) == split:
        raise WslError(
            f"match=best chooses concepts by the true boxes of select_on={split}, so it must be "
            "scored on another split. Set data.split=test, or another select_on."
        )
    return read_source(run, settings.data, split=split)


def _write_matches(run: Run, settings: EvalSettings, names: dict[str, list[str]]) -> None:
    chosen_on = settings.select_on if settings.match == "best" else None
    content = {"format_version": 1, "chosen_with_true_boxes_of": chosen_on, "matches": names}
    run.write("matches.json", json.dumps(content, indent=1, ensure_ascii=False))
    if chosen_on:
        log.info("Each class's concept was chosen with the true boxes of %s.", chosen_on)
