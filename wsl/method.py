"""What every method is: weak labels in, boxes out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from wsl.core.boxes import Detections
from wsl.core.collection import Bag, Clip, Collection, Photo
from wsl.core.errors import WslError
from wsl.core.evidence import Verdict
from wsl.core.settings import MethodSettings
from wsl.data.corrections import Corrections
from wsl.engine.run import Run
from wsl.regions.extraction import Extraction

SUITS = {
    Photo: "experiment=tags, captions, negative_mining or webly",
    Clip: "experiment=negative_mining_video",
    Bag: "experiment=webly",
}


class Experiment[S: MethodSettings](ABC):
    """A recipe. It checks its input when it is made, and is never given true boxes."""

    extraction: Extraction
    corrections: Corrections | None = None
    reads: tuple[type[Photo], ...] = (Photo,)
    needs_negatives = True

    def __init__(self, run: Run, collection: Collection, settings: S) -> None:
        self.run, self.settings = run, settings
        self.verdicts: dict[str, Verdict] = {}  # by class, where the method can judge itself
        self.check_suits(collection)
        self.collection = self.weak_labels(collection)
        self.collection.check_learnable(self.needs_negatives)

    @classmethod
    def check_suits(cls, collection: Collection) -> None:
        if (kind := type(collection.photos[0])) not in cls.reads:
            raise WslError(f"{collection.origin} does not suit this experiment. Use {SUITS[kind]}.")

    def weak_labels(self, collection: Collection) -> Collection:
        """What to learn from: by default, the tags."""
        return collection

    @abstractmethod
    def annotate(self) -> Detections | None:
        """At least one box for each tag of each photo. It may drop classes from `collection`."""

    def tables(self) -> dict[str, list[Sequence[object]]]:
        """Results that are no boxes: by the name of a CSV file, its header and its rows."""
        return {}

    def explanations(self) -> dict[str, Any]:
        """What the `Report` shows beside the boxes."""
        return {}
