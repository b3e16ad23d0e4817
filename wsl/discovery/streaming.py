"""A trained model boxes tagged photos. Only its boxes are cached, and a chunk at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched

import torch
from torch import Tensor

from wsl.core.boxes import Detections, Instances
from wsl.core.collection import Collection, Photo
from wsl.core.files import digest, fingerprint
from wsl.core.progress import progress
from wsl.data.store import Record
from wsl.detectors.model import Model, Stores
from wsl.engine import ranks
from wsl.engine.run import Run
from wsl.regions.extraction import Extraction

REVISION = 2  # of the stored detections
CHUNK = 1024  # photos: what a kill can lose, and what is held in memory
KEPT = 0.3  # the score from which a further box counts as an object


def seen_in(
    run: Run,
    model: Model,
    collection: Collection,
    images: Sequence[int],
    stores: Stores | None = None,
) -> Iterator[Instances]:
    """Each photo's boxes of its own tags. The model's classes begin with the collection's."""
    key, counts = (
        [digest(model.to_bytes()), str(model.dtype), list(stores or {})],
        collection.min_objects(),
    )

    def compute(photos: list[Photo], tags: list[list[int]], title: str | None) -> dict[str, Record]:
        seen = ranks.shared(lambda own: model.detect(own, stores, title=title), photos)
        pairs = zip(seen, map(torch.tensor, tags), strict=True)
        return {"all": vars(Instances.join([one[torch.isin(one.label, k)] for one, k in pairs]))}

    chunks = list(batched(images, CHUNK, strict=False))
    title = "Boxing photos" if len(chunks) == 1 else None
    for chunk in chunks if title else progress(f"Boxing photos, {CHUNK} at a time", chunks):
        photos = [collection.photos[image] for image in chunk]
        tags = [counts[image].nonzero()[:, 0].tolist() for image in chunk]
        inputs = fingerprint(key, [photo.digest for photo in photos], tags)
        store = Extraction(run, photos).remembered(
            "seen", {"revision": REVISION, "from": inputs}, partial(compute, photos, tags, title)
        )
        yield from Instances.split(Detections(**store.read("all")), len(chunk))


def counted(boxes: Instances, counts: Tensor) -> Instances:
    """As many of each class's best boxes as it has objects at least, and all further good ones."""
    return boxes[(boxes.rank() < counts[boxes.label]) | (boxes.score >= KEPT)]


def streamed(run: Run, model: Model, collection: Collection, images: Sequence[int]) -> Detections:
    """Boxes in fractions. A tag of which the model sees nothing gets the whole photo, scored 0."""
    counts, parts = collection.min_objects(), []
    for image, seen in zip(images, seen_in(run, model, collection, images), strict=True):
        kept, tags = counted(seen.best_first(), counts[image]), collection.tags(image)
        unseen = tags[~torch.isin(tags, kept.label)]
        whole = torch.tensor([0.0, 0, 1, 1]).expand(len(unseen), 4)
        both = Instances.join([kept, Instances(unseen, whole, torch.zeros(len(unseen)))])
        parts.append(Detections(torch.full((len(both),), image), both.label, both.box, both.score))
    return Detections.join(parts)
