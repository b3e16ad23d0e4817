"""The stages that several commands share: reading data, extracting, and scoring."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from hydra.utils import get_object

from wsl.core import ranks
from wsl.core.boxes import Detections
from wsl.core.collection import Bag, Clip, Collection, Photo
from wsl.core.compute import choose_device, choose_dtype, device_name
from wsl.core.errors import WslError
from wsl.data.source import Source, assemble
from wsl.data.store import Record, Store
from wsl.evaluation.metrics import score_boxes
from wsl.evaluation.precision import Curve, voc_curves
from wsl.mining.examples import Found
from wsl.models.encoder import encode
from wsl.outputs.summary import describe_data, metrics_table
from wsl.pipelines.run import Run
from wsl.regions.backbone import BackboneSpec, Tokens
from wsl.regions.deep import WholeImage
from wsl.regions.extractor import Extractor, Fitting

log = logging.getLogger(__name__)

SUITS = {
    Photo: "experiment=tags, captions, negative_mining or webly",
    Clip: "experiment=negative_mining_video",
    Bag: "experiment=webly",
}


def build(section: dict[str, Any], **extra: Any) -> Any:
    """Call a section's `_target_`. Hydra's `instantiate` would bury our errors in its own."""
    arguments = {**section, **extra}
    target = arguments.pop("_target_", None)
    try:
        maker = get_object(target)
    except (ImportError, ValueError, AttributeError) as error:
        raise WslError(f"_target_={target} cannot be imported. Is it on PYTHONPATH?") from error
    return maker(**arguments)


def read_source(run: Run, **changes: Any) -> Source:
    """Options that are not set are not passed, so a user's reader needs only those it uses."""
    section = {
        key: value
        for key, value in (run.config["data"] | changes).items()
        if key == "path" or (any(value.values()) if isinstance(value, dict) else value is not None)
    }
    classes, exclude = section.pop("classes", None), section.pop("exclude", ())
    with run.stage("data"):
        return assemble(build(section), classes, exclude)


def announce(source: Source, device: torch.device) -> None:
    where = device_name(device) + (f", in {ranks.world()} ranks" if ranks.world() > 1 else "")
    log.info("%s. Device: %s.", describe_data(source.collection, len(source.skipped)), where)


def in_pixels(found: Sequence[Found], photos: Sequence[Photo]) -> Detections:
    pairs = enumerate(zip(found, photos, strict=True))
    return Detections.join(
        [Detections.in_image(i, f.label, f.box * photo.extent, f.score) for i, (f, photo) in pairs]
    )


def record_scores(run: Run, found: Detections, source: Source) -> dict[str, Curve]:
    """Add the metrics that true boxes allow, if there are any, and give each class's curve."""
    if source.truth is None or source.truth.ignore.all():
        return {}
    classes = source.collection.classes
    with run.stage("evaluation"):
        curves = voc_curves(found, source.truth)
        run.metrics |= score_boxes(found, source.truth, classes, curves)
    log.info("%s", metrics_table(run.metrics))
    return {classes[label]: curve for label, curve in curves.items()}


class Extraction:
    """Fills the stores of some photos. A stage runs after those it needs, and only once."""

    def __init__(
        self, run: Run, photos: Sequence[Photo], backbone: BackboneSpec | None = None
    ) -> None:
        self.run, self.photos, self.backbone = run, photos, backbone
        self.cache = Path(str(run.config["cache"])).expanduser()
        self.device = choose_device(run.config["device"])
        self.dtype = choose_dtype(run.config["precision"], self.device)
        self.extractors: dict[str, Extractor] = {}
        if backbone is not None:
            self.extractors = {"tokens": Tokens(backbone, self.dtype), "whole": WholeImage()}
        self.stores: dict[str, Store] = {}

    def __getitem__(self, stage: str) -> Store:
        if stage not in self.stores:
            extractor = self.extractors[stage]
            earlier = {need: self[need] for need in extractor.needs}
            with self.run.stage(stage):
                with ranks.first_rank_first():
                    seed = self.run.config.get("seed", 0)
                    extractor.fit(self.photos, Fitting(self.cache, seed, earlier, self.device))
                self.stores[stage] = encode(
                    extractor, self.photos, self.cache, self.device, earlier
                )
        return self.stores[stage]

    def remembered(
        self, kind: str, collection: Collection, settings: object, compute: Callable[[], Record]
    ) -> Record:
        """A result that depends on every photo and label, computed once."""
        described = {"revision": 1, "from": collection.fingerprint(), "settings": settings}
        with ranks.first_rank_first():
            store = Store(self.cache, kind, described)
            if "all" not in store:
                store.write({"all": compute()})
        return {name: values.clone() for name, values in store.read("all").items()}


class Experiment(ABC):
    """A recipe. It checks its settings when it is made, and is never given true boxes."""

    extraction: Extraction
    reads: tuple[type[Photo], ...] = (Photo,)

    def __init__(self, run: Run, collection: Collection) -> None:
        self.run, self.config = run, run.config
        if (kind := type(collection.photos[0])) not in self.reads:
            raise WslError(f"{collection.origin} does not suit this experiment. Use {SUITS[kind]}.")
        self.collection = self.weak_labels(collection)
        self.collection.check_learnable()

    def weak_labels(self, collection: Collection) -> Collection:
        """What to learn from: by default, the tags."""
        return collection

    @abstractmethod
    def annotate(self) -> Detections | None:
        """At least one box for each tag of each photo. It may drop classes from `collection`."""

    def explanations(self) -> dict[str, Any]:
        """What the `Report` shows beside the boxes."""
        return {}
