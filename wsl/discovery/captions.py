"""`experiment=captions`: concepts and their counts, into the engine of `experiment=tags`."""

import logging
from dataclasses import replace
from typing import Any

from wsl.core.collection import Collection
from wsl.discovery.method import Tags
from wsl.discovery.scenery import place_concepts
from wsl.discovery.settings import CaptionsSettings
from wsl.webly.concepts import Concepts, write_clusters

log = logging.getLogger(__name__)


class Captions(Tags):
    settings: CaptionsSettings

    def weak_labels(self, collection: Collection) -> Collection:
        concepts = self.settings.concepts
        if self.run.classes is not None:  # what the user names is kept
            concepts = replace(concepts, least_ap=0, keep_scenery=True)
        self.concepts = Concepts(self.run, collection, concepts, self.settings.synonyms)
        return self.concepts.collection

    def learnable(self, collection: Collection) -> Collection:
        collection = self.concepts.prune(collection, self.extraction)
        if not self.concepts.settings.keep_scenery:
            collection = self._things(collection)
        groups = [self.concepts.words[name] for name in collection.classes]
        self.clusters = [words for words in groups if len(words) > 1]
        write_clusters(self.run, self.clusters)
        return collection

    def explanations(self) -> dict[str, Any]:
        return super().explanations() | {"concepts": self.concepts.rows, "clusters": self.clusters}

    def _things(self, collection: Collection) -> Collection:
        """Without scenery, unless the user has boxed it."""
        tokens = self.extraction["tokens"]
        with self.run.stage("scenery"):
            placement = place_concepts(collection, tokens, self.run.device)
        boxed = self.corrections.within(collection).label.tolist() if self.corrections else []
        labels = sorted(set(placement.scenery.nonzero()[:, 0].tolist()) - set(boxed))
        reasons = {collection.classes[label]: placement.reason(label) for label in labels}
        if reasons:
            log.info(
                "Left out as scenery, since they lie at the photos' borders, draw little attention "
                "and stand behind things: %s.\nconcepts.json has the figures. To keep them, set "
                "concepts.keep_scenery=true, or name what you want in data.classes.",
                ", ".join(reasons),
            )
        return self.concepts.drop(collection, reasons)
