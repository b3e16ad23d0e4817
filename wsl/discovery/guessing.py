"""The guesses: heat maps, then rounds of collages, training the voting head, and relabelling."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from wsl.core.boxes import Detections, Instances
from wsl.core.collection import PRESENT, Collection
from wsl.core.files import fingerprint, tensor_digest
from wsl.core.settings import plain
from wsl.data.datamodule import Batches
from wsl.data.store import Record, Store
from wsl.detectors.voting.model import VotingModel, calibrated
from wsl.discovery import heat, relabel
from wsl.discovery.collage import Collages
from wsl.discovery.cutouts import choose_cutouts
from wsl.discovery.examples import BLOBS_REVISION, Example, blobs
from wsl.discovery.settings import TagsSettings
from wsl.discovery.start import TunableBackbone, fresh_head, inherited_head
from wsl.discovery.training import Detector
from wsl.engine import ranks
from wsl.engine.fitting import fit, weights
from wsl.engine.seeds import seeded
from wsl.regions.encoder import encode
from wsl.regions.extraction import Extraction
from wsl.regions.tokens import FrozenPart

COLLAGE_REPEATS = 3  # in an epoch: their boxes are exact, and seeing one again costs no backbone
SCALING_PHOTOS, SCALING_STRIDE = 200, 5  # the sample whose tokens give the head's mean and spread
CALIBRATION_PHOTOS = 100  # corrected photos that join the mined ones in setting the scores' scale


class Guesser:
    """`earlier` is a model to go on from. After `guess`, `examples` holds each photo's heat maps
    and boxes, and `voting` the model, if there was a round to train one."""

    def __init__(
        self, extraction: Extraction, settings: TagsSettings, earlier: VotingModel | None
    ) -> None:
        self.run, self.extraction, self.settings = extraction.run, extraction, settings
        self.earlier, spec, unfrozen = earlier, extraction.backbone, settings.detector.unfreeze
        assert spec is not None
        self.voting: VotingModel | None = None
        self.backbone = TunableBackbone(spec, unfrozen)
        self.frozen = extraction.extractors["frozen"] = FrozenPart(spec, self.run.dtype, unfrozen)

    def guess(self, collection: Collection, corrected: dict[int, Instances]) -> Detections:
        """In fractions of the photos. The `corrected` ones keep their boxes."""
        self.collection = collection
        self.examples = self._corrected(self._first_guess(), corrected)
        found = Instances.join([example.boxes for example in self.examples])
        if self.settings.detector.rounds:
            detector, collages = self._new_detector(), []
            for number in range(self.settings.detector.rounds):
                collages += self._collages(self.examples, found, number)
                self._fit(detector, self.examples + collages * COLLAGE_REPEATS, number)
                self.take(found := self._relabel(detector, self.examples))
            mined = ~torch.tensor([example.exact for example in self.examples])[found.image]
            self.voting = model = self._model(detector, self.examples, found[mined])
            score = calibrated(found.score, model.midpoint).where(mined, found.score)
            self.take(found := replace(found, score=score))
        return found

    def take(self, found: Detections) -> None:
        """Make these the examples' boxes."""
        parts = zip(self.examples, Instances.split(found, len(self.examples)), strict=True)
        self.examples = [replace(example, boxes=part) for example, part in parts]

    def retag(self, collection: Collection) -> Detections:
        """The guesses, once a user has changed some tags. A new tag has no box and is cold."""
        counts = collection.min_objects()
        for image in (collection.labels != self.collection.labels).any(dim=1).nonzero()[:, 0]:
            old, labels = self.examples[image], collection.labels[image]
            maps = old.heat.new_zeros(len(labels), *old.heat.shape[1:])
            maps = maps.index_copy(0, old.tags, old.heat)[labels == PRESENT]
            boxes = old.boxes[labels[old.boxes.label] == PRESENT]
            self.examples[image] = Example(
                old.store, old.digest, labels, counts[image], maps, boxes
            )
        self.collection = collection
        return Instances.join([example.boxes for example in self.examples])

    def _corrected(self, examples: list[Example], corrected: dict[int, Instances]) -> list[Example]:
        for image, own in corrected.items():
            if len(own.box):  # a photo whose boxes were all deleted has no tag left
                examples[image] = examples[image].with_known(own.label, own.box)
        if corrected:
            self.blobs = Instances.join(self._blobs([example.heat for example in examples]))
        return examples

    def _first_guess(self) -> list[Example]:
        tokens, collection = self.extraction["tokens"], self.collection
        store = tokens if self.backbone.tail is None else self.extraction["frozen"]
        with self.run.stage("heat"):
            key, maps = self._heat_maps(tokens)
            self.blobs = self._stored_boxes("blobs", BLOBS_REVISION, key, lambda: self._blobs(maps))
            boxes = Instances.split(self.blobs, len(maps))
            columns = (collection.digests(), collection.labels, collection.min_objects(), maps)
            return [Example(store, *row) for row in zip(*columns, boxes, strict=True)]

    def _heat_maps(self, tokens: Store) -> tuple[str, list[Tensor]]:
        """The key of their store, and each photo's."""
        run, collection, keys = self.run, self.collection, self.collection.digests()
        data = fingerprint(tokens.key, keys, tensor_digest(collection.labels))
        first: dict[str, int] = {}
        for i, name in enumerate(keys):  # a correction can give two copies different tags
            twin = first.setdefault(name, i)
            if twin != i and not torch.equal(collection.tags(twin), collection.tags(i)):
                keys[i] = f"{name}-{i}"

        def compute() -> dict[str, Record]:
            mapper = heat.HeatMapper(collection, tokens, run.device, run.dtype, run.seed)
            maps = mapper.maps(self.settings.heat)
            return {key: {"heat": one} for key, one in zip(keys, maps, strict=True)}

        settings = {"revision": heat.REVISION, "from": data, "seed": run.seed}
        store = self.extraction.remembered("heat", settings | plain(self.settings.heat), compute)
        return store.key, store.read_many(keys, "heat")

    def _blobs(self, maps: list[Tensor]) -> list[Instances]:
        return [blobs(one, self.collection.tags(image)) for image, one in enumerate(maps)]

    def _stored_boxes(
        self, kind: str, revision: int, inputs: object, compute: Callable[[], list[Instances]]
    ) -> Detections:
        """Every photo's boxes, in fractions of it."""
        settings = {"revision": revision, "from": fingerprint(inputs)}
        store = self.extraction.remembered(
            kind, settings, lambda: {"all": vars(Instances.join(compute()))}
        )
        return Detections(**store.read("all"))

    def _new_detector(self) -> Detector:
        classes, photos = self.collection.classes, self.collection.photos
        with seeded(self.run.seed):
            if self.earlier is not None:
                head = inherited_head(self.earlier, classes)
            else:
                some, store = (
                    photos[:: 1 + len(photos) // SCALING_PHOTOS],
                    self.extraction["tokens"],
                )
                grids = (store.read(photo.digest, "tokens")["tokens"] for photo in some)
                tokens = [grid.flatten(0, 1)[::SCALING_STRIDE].float() for grid in grids]
                head = fresh_head(torch.cat(tokens), len(classes))
        rate = self.settings.detector.learning_rate
        return Detector(head, self.backbone.tail, self.run.dtype, rate)

    def _collages(self, examples: list[Example], found: Detections, number: int) -> list[Example]:
        run, limits = self.run, self.settings.collages
        count = min(limits.most, max(limits.least, round(limits.share * len(examples))))
        if not count:
            return []
        with run.stage("collages"):
            seed, counts = f"{run.seed} {number}", self.collection.min_objects()
            cutouts = choose_cutouts(self.blobs, found, counts, limits.classes)
            maker = Collages(self.collection.photos, examples, cutouts, self.frozen, seed)
            blanks = Collages.blanks(count)
            return Collages.stored(encode(maker, blanks, run.cache, run.device, {}), blanks)

    def _fit(self, detector: Detector, examples: list[Example], number: int) -> None:
        settings = self.settings.detector
        epochs, size = settings.epochs, settings.batch_size
        inputs = [
            (e.store.key, e.digest, e.labels.tolist(), e.boxes.box.tolist()) for e in examples
        ]
        wanted = math.ceil(settings.least_steps * size / epochs)
        items = examples * max(1, wanted // len(examples))
        items += examples[: max(0, wanted - len(items))]
        batches = Batches(items, size, self.run.seed + number, detector.collate)
        with self.run.stage("detector"):
            fit(self.run, f"round{number + 1}", detector, batches, inputs, epochs)

    def _relabel(self, detector: Detector, examples: list[Example]) -> Detections:
        zoom = self.settings.detector.zoom

        def compute() -> list[Instances]:
            pairs = list(zip(self.collection.photos, examples, strict=True))
            return ranks.shared(relabel.Relabeller(detector, self.frozen if zoom else None), pairs)

        with self.run.stage("relabelling"):
            exact = [
                (i, e.boxes.label.tolist(), e.boxes.box.tolist())
                for i, e in enumerate(examples)
                if e.exact
            ]
            data = [examples[0].store.key, self.collection.fingerprint(), exact]
            inputs = [*data, weights(detector), zoom]
            return self._stored_boxes("boxes", relabel.REVISION, inputs, compute)

    def _model(self, detector: Detector, examples: list[Example], mined: Detections) -> VotingModel:
        """The score 0.5 is put where a box would count as a further instance in a typical photo."""
        exact = [example for example in examples if example.exact][:CALIBRATION_PHOTOS]
        sets = [mined, *(Instances.join([one]) for one in relabel.tagged_boxes(detector, exact))]
        best = torch.cat([found.best()[0].score for found in sets])
        midpoint = max(relabel.FURTHER_INSTANCE * best.median().item(), 1e-6)
        return VotingModel(self.collection.classes, self.backbone.tuned(), detector.head, midpoint)
