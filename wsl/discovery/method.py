"""`experiment=tags`: heat maps, then rounds of collages, detector training and relabelling."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wsl.core.boxes import Detections, Instances
from wsl.core.collection import ABSENT, UNKNOWN, Collection
from wsl.core.errors import WslError
from wsl.core.files import fingerprint, tensor_digest
from wsl.core.settings import plain
from wsl.data.corrections import Corrections
from wsl.data.datamodule import Batches
from wsl.data.store import Record, Store
from wsl.detectors.cascade.distilling import distil
from wsl.detectors.cascade.model import CascadeModel, EdgeModel
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import train_detector
from wsl.detectors.model import read_model
from wsl.detectors.saved import FILE, TEACHER, model_file
from wsl.detectors.voting.model import VotingModel, calibrated
from wsl.discovery import heat, relabel
from wsl.discovery.collage import Collages
from wsl.discovery.cutouts import choose_cutouts
from wsl.discovery.examples import BLOBS_REVISION, Example, blobs
from wsl.discovery.explain import explain_tokens, missing_tags
from wsl.discovery.settings import TagsSettings
from wsl.discovery.start import TunableBackbone, fresh_head, inherited_head
from wsl.discovery.training import Detector
from wsl.engine import ranks
from wsl.engine.fitting import fit, weights
from wsl.engine.run import Run
from wsl.engine.seeds import seeded
from wsl.method import Experiment
from wsl.regions.backbone import BackboneSpec
from wsl.regions.encoder import encode
from wsl.regions.extraction import Extraction
from wsl.regions.tokens import FrozenPart

COLLAGE_REPEATS = 3  # in an epoch: their boxes are exact, and seeing one again costs no backbone
SCALING_PHOTOS, SCALING_STRIDE = 200, 5  # the sample whose tokens give the head's mean and spread
CALIBRATION_PHOTOS = 100  # corrected photos that join the mined ones in setting the scores' scale
# A typical tag's best box, once calibrated. From this score up, a box teaches at full weight.
TYPICAL_SCORE = 1 / (1 + relabel.FURTHER_INSTANCE)


class Tags(Experiment[TagsSettings]):
    """The schedule is fixed and the last weights are kept, so no choice needs true boxes."""

    def __init__(self, run: Run, collection: Collection, settings: TagsSettings) -> None:
        super().__init__(run, collection, settings)
        if settings.corrected is not None:
            file = Path(settings.corrected)
            run.protect(file)
            self.corrections = Corrections.read(file, self.collection, run.cache)
            self.collection = self.corrections.relabelled(self.collection)
            self.collection.check_learnable()
        self.voting: VotingModel | None = None
        self.earlier: VotingModel | None = None
        self.earlier_cascade: CascadeModel | None = None
        if settings.init is not None:
            self._read_earlier(settings.init)
        spec = self.earlier.spec if self.earlier else BackboneSpec(**plain(settings.backbone))
        self.backbone = TunableBackbone(spec, settings.detector.unfreeze)
        self.extraction = Extraction(run, collection.photos, spec)
        self.frozen = FrozenPart(spec, run.dtype, settings.detector.unfreeze)
        self.extraction.extractors["frozen"] = self.frozen

    def annotate(self) -> Detections:
        examples = self._corrected(self._first_guess())
        found = Instances.join([example.boxes for example in examples])
        if self.settings.detector.rounds:
            detector, collages = self._new_detector(), []
            for number in range(self.settings.detector.rounds):
                collages += self._collages(examples, found, number)
                self._fit(detector, examples + collages * COLLAGE_REPEATS, number)
                found = self._relabel(detector, examples)
                parts = zip(examples, Instances.split(found, len(examples)), strict=True)
                examples = [replace(example, boxes=part) for example, part in parts]
            mined = ~torch.tensor([example.exact for example in examples])[found.image]
            self.voting = model = self._model(detector, examples, found[mined])
            score = calibrated(found.score, model.midpoint).where(mined, found.score)
            found = replace(found, score=score)
            self._save(model, found)
        self.examples = examples
        return self.collection.in_pixels(found)

    def explanations(self) -> dict[str, Any]:
        tokens = self.extraction["tokens"]
        shown: dict[str, Any] = {"evidence": explain_tokens(self.examples, tokens, self.collection)}
        if self.voting is not None and self.backbone.tail is None:  # else its tokens are not stored
            scores = self.voting.to(self.run.device).presence(
                self.collection.photos, {"tokens": tokens}
            )
            shown["missing_tags"] = missing_tags(torch.stack(scores), self.collection)
        return shown

    def _read_earlier(self, init: str | Path) -> None:
        content = read_model(init)
        if "head_state" not in content:
            raise WslError(f"init={init} must be a run of experiment=tags or captions.")
        self.run.protect(model_file(init))
        with seeded(self.run.seed):
            self.earlier = VotingModel.restore(content, torch.float32)
            if content["kind"] == CascadeModel.kind:
                self.earlier_cascade = CascadeModel.restore(content, torch.float32)

    def _save(self, voting: VotingModel, found: Detections) -> None:
        """A cascade's file keeps the voting head too, from which `init` boxes new photos."""
        if (self.settings.detector.kind or (self.earlier_cascade or voting).kind) == voting.kind:
            self.run.write(FILE, voting.to_bytes())
            return
        collection = self.collection
        weight = (found.score / TYPICAL_SCORE).clamp(max=1)
        boxes = collection.in_pixels(replace(found, score=weight))
        cascade = train_detector(
            self.run,
            collection.photos,
            collection.classes,
            Targets(boxes, unknown=collection.labels == UNKNOWN),
            self.settings.cascade,
            voting.spec,
            self.earlier_cascade,
            "cascade",
        )
        content = cascade.to_bytes(head_state=voting.content()["head_state"])
        if self.settings.detector.kind == EdgeModel.kind:
            self.run.write(TEACHER, content)
            absent, edge = collection.labels == ABSENT, self.settings.edge
            content = distil(self.run, collection.photos, cascade, edge, absent).to_bytes()
        self.run.write(FILE, content)

    def _corrected(self, examples: list[Example]) -> list[Example]:
        if self.corrections is not None:
            boxes = self.corrections.within(self.collection)
            for image, rows in enumerate(boxes.rows_by_image(len(examples))):
                if len(rows):  # a photo whose boxes were all deleted has no tag left
                    box = boxes.box[rows] / self.collection.photos[image].extent
                    examples[image] = examples[image].with_known(boxes.label[rows], box)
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
