"""`train.py`: photos with tags or captions in, boxes out."""

import logging
from dataclasses import replace

from hydra.utils import get_class
from omegaconf import DictConfig
from pytorch_lightning import seed_everything

from wsl.core.boxes import Detections
from wsl.core.errors import check_range
from wsl.data.source import Source
from wsl.evaluation.localisation import proposal_recall
from wsl.evaluation.precision import Curve
from wsl.outputs.report import Report
from wsl.outputs.summary import labels_table, suspicions
from wsl.pipelines.matching import as_named
from wsl.pipelines.publish import check_exports, write_boxes, write_report
from wsl.pipelines.run import Run
from wsl.pipelines.stages import Experiment, announce, read_source, record_scores
from wsl.text.synonyms import Synonyms

log = logging.getLogger(__name__)


def train(cfg: DictConfig) -> dict[str, float]:
    check_range("seed", cfg.seed, 0, 2**31 - 1)
    run = Run(cfg)
    source = read_source(run)
    check_exports(run, source.collection)
    seed_everything(cfg.seed, verbose=False)
    experiment: Experiment = get_class(cfg.pipeline)(run, source.collection)
    with run.started():
        announce(replace(source, collection=experiment.collection), experiment.extraction.device)
        log.info("%s", labels_table(experiment.collection))
        notes = list(suspicions(experiment.collection))
        for note in notes:
            log.warning("Warning: %s", note)
        found, curves = experiment.annotate(), {}
        if found is not None:
            write_boxes(run, "annotations.json", found, experiment.collection)
            curves = _score(run, found, experiment, source)
        if cfg.report and found is not None:
            with run.stage("report"):
                extras = experiment.explanations()
            parts = (experiment.collection, found, source.skipped, run.metrics)
            write_report(run, Report(run.title, *parts, curves=curves, notes=notes, **extras))
    return run.metrics


def _score(run: Run, found: Detections, experiment: Experiment, source: Source) -> dict[str, Curve]:
    if source.truth is None:
        return {}
    if experiment.collection.counts is not None:
        synonyms = Synonyms(run.config["synonyms"])
        found, source = as_named(found, experiment.collection, source, synonyms)
    curves, proposals = (
        record_scores(run, found, source),
        experiment.extraction.stores.get("proposals"),
    )
    if curves and proposals and source.truth is not None:
        photos = source.collection.photos
        boxes = [proposals.read(p.digest, "boxes")["boxes"] * p.extent for p in photos]
        run.metrics["proposal_recall"] = proposal_recall(boxes, source.truth)
    return curves
