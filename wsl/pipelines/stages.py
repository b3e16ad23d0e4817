"""What every recipe is made of: stages whose results are kept in the cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from wsl.core import ranks
from wsl.core.boxes import Detections
from wsl.core.collection import Bag, Clip, Collection, Photo
from wsl.core.compute import choose_device, choose_dtype
from wsl.core.errors import WslError
from wsl.data.store import Record, Store
from wsl.models.encoder import encode
from wsl.pipelines.run import Run
from wsl.regions.backbone import BackboneSpec, Tokens
from wsl.regions.deep import WholeImage
from wsl.regions.extractor import Extractor, Fitting

SUITS = {
    Photo: "experiment=tags, captions, negative_mining or webly",
    Clip: "experiment=negative_mining_video",
    Bag: "experiment=webly",
}


class Extraction:
    """Fills the stores of some photos. A stage runs after those it needs, and only once."""

    def __init__(
        self, run: Run, photos: Sequence[Photo], backbone: BackboneSpec | None = None
    ) -> None:
        self.run, self.photos, self.backbone = run, photos, backbone
        self.cache = run.cache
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
        self, kind: str, settings: Mapping[str, Any], compute: Callable[[], Mapping[str, Record]]
    ) -> Store:
        """Records that depend on each other's photos, and so are stored together, as one shard.

        Every rank calls `compute`, or none does.
        """
        store = Store(self.cache, kind, {"revision": 1, **settings})
        if any(ranks.gather(store.empty)):
            records = compute()
            ranks.from_first(lambda: store.write(records))
            store.refresh()
        return store

    def summary(
        self, kind: str, collection: Collection, settings: object, compute: Callable[[], Record]
    ) -> Record:
        """One record that depends on every photo and label, computed by rank 0."""
        described = {"from": collection.fingerprint(), "settings": settings}
        store = self.remembered(kind, described, lambda: {"all": ranks.from_first(compute)})
        return store.read("all")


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
