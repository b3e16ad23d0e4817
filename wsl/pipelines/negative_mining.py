"""`experiment=negative_mining`: proposals, their features, and one pick for each tag."""

from wsl.core.boxes import Detections
from wsl.core.collection import Collection
from wsl.core.errors import check_choice
from wsl.mining.bags import Bags
from wsl.mining.normalize import POWERS
from wsl.mining.scores import check_scorers
from wsl.models.miner import NegativeMiner
from wsl.pipelines.run import Run
from wsl.pipelines.stages import Experiment, Extraction, build
from wsl.regions.backbone import BackboneSpec
from wsl.regions.deep import PooledFeatures, PooledTokens
from wsl.regions.extractor import Extractor
from wsl.regions.words import BagOfWords
from wsl.search.blocks import METRICS
from wsl.search.winners import SEARCHES


class NegativeMining(Experiment):
    def __init__(self, run: Run, collection: Collection) -> None:
        super().__init__(run, collection)
        for key, choices in (("normalize", POWERS), ("metric", METRICS), ("search", SEARCHES)):
            check_choice(key, self.config[key], choices)
        check_scorers(self.config["scorers"])
        self.extraction = Extraction(
            run, collection.photos, BackboneSpec(**self.config["backbone"])
        )
        self.extraction.extractors["proposals"] = build(self.config["proposals"])
        self.extraction.extractors["features"] = self._feature_extractor()

    def annotate(self) -> Detections:
        settings = {key: self.config[key] for key in ("scorers", "metric", "search", "seed")}
        miner = NegativeMiner(self.collection, self.bags(), **settings)
        with self.run.stage("mining"):
            return miner.annotate(self.extraction.device)

    def bags(self) -> Bags:
        """Features are extracted only if a scorer reads them."""
        config, extraction, photos = self.config, self.extraction, self.collection.photos
        proposals, features = extraction["proposals"], None
        if "negative" in config["scorers"]:
            extractor = extraction.extractors["features"]
            if isinstance(extractor, BagOfWords):
                with self.run.stage("codebook"):
                    extractor.fit(photos, extraction.cache, config["seed"])
            features = extraction["features"]
        with self.run.stage("loading"):
            return Bags.load(photos, proposals, features, config["normalize"])

    def _feature_extractor(self) -> Extractor:
        section = dict(self.config["features"])
        if "backbone" not in section:
            return build(section)
        backbone = section.pop("backbone")
        extractor = build(section, spec=BackboneSpec(**backbone), dtype=self.extraction.dtype)
        if type(extractor) is PooledFeatures and backbone == self.config["backbone"]:
            return PooledTokens(extractor.spec, extractor.dtype)
        return extractor
