"""`experiment=negative_mining`: proposals, their features, and one pick for each tag."""

from wsl.core.boxes import Detections
from wsl.core.collection import Collection
from wsl.core.errors import check_choice
from wsl.mining.bags import Bags
from wsl.mining.normalize import POWERS
from wsl.mining.scores import check_scorers
from wsl.models.miner import NegativeMiner
from wsl.pipelines.regions import region_extraction
from wsl.pipelines.run import Run
from wsl.pipelines.stages import Experiment
from wsl.search.blocks import METRICS
from wsl.search.winners import SEARCHES


class NegativeMining(Experiment):
    def __init__(self, run: Run, collection: Collection) -> None:
        super().__init__(run, collection)
        for key, choices in (("normalize", POWERS), ("metric", METRICS), ("search", SEARCHES)):
            check_choice(key, self.config[key], choices)
        check_scorers(self.config["scorers"])
        self.extraction = region_extraction(run, collection.photos)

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
            features = extraction["features"]
        with self.run.stage("loading"):
            return Bags.load(photos, proposals, features, config["normalize"])
