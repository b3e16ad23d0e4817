"""`train.py`: tagged photos in, boxes out."""

from dataclasses import replace

from hydra.utils import get_class
from omegaconf import DictConfig
from pytorch_lightning import seed_everything

from wsl.core.errors import check_range
from wsl.evaluation.localisation import proposal_recall
from wsl.outputs.coco import coco_json
from wsl.pipelines.matching import as_named
from wsl.pipelines.run import Run
from wsl.pipelines.stages import Experiment, announce, read_source, record_scores
from wsl.text.synonyms import Synonyms


def train(cfg: DictConfig) -> dict[str, float]:
    check_range("seed", cfg.seed, 0, 2**31 - 1)
    run = Run(cfg)
    source = read_source(run)
    seed_everything(cfg.seed, verbose=False)
    experiment: Experiment = get_class(cfg.pipeline)(run, source.collection)
    with run.started():
        announce(replace(source, collection=experiment.collection), experiment.extraction.device)
        found = experiment.annotate()
        if found is None:
            return run.metrics
        run.write("annotations.json", coco_json(found, experiment.collection))
        if experiment.collection.counts is not None and source.truth is not None:
            found, source = as_named(found, experiment.collection, source, Synonyms(cfg.synonyms))
        record_scores(run, found, source)
        proposals = experiment.extraction.stores.get("proposals")
        if proposals and source.truth is not None and len(source.truth):
            photos = source.collection.photos
            boxes = [proposals.read(p.digest, "boxes")["boxes"] * p.extent for p in photos]
            run.metrics["proposal_recall"] = proposal_recall(boxes, source.truth)
    return run.metrics
