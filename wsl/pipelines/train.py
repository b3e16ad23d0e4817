"""`train.py`: tagged photos in, boxes out."""

from hydra.utils import get_class
from omegaconf import DictConfig
from pytorch_lightning import seed_everything

from wsl.core.errors import check_range
from wsl.evaluation.localisation import proposal_recall
from wsl.outputs.coco import coco_json
from wsl.pipelines.run import Run
from wsl.pipelines.stages import Experiment, announce, read_source, record_scores


def train(cfg: DictConfig) -> dict[str, float]:
    check_range("seed", cfg.seed, 0, 2**31 - 1)
    run = Run(cfg)
    source = read_source(run)
    source.collection.check_learnable()
    seed_everything(cfg.seed, verbose=False)
    experiment: Experiment = get_class(cfg.pipeline)(run, source.collection)
    with run.started():
        announce(source, experiment.extraction.device)
        found = experiment.annotate()
        run.write("annotations.json", coco_json(found, source.collection))
        record_scores(run, found, source)
        proposals = experiment.extraction.stores.get("proposals")
        if proposals and source.truth is not None:
            photos = source.collection.photos
            boxes = [proposals.read(p.digest, "boxes")["boxes"] * p.extent for p in photos]
            run.metrics["proposal_recall"] = proposal_recall(boxes, source.truth)
    return run.metrics
