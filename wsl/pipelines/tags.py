"""`experiment=tags`: heat maps, then rounds of collages, detector training and relabelling."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from wsl.core import ranks
from wsl.core.boxes import Detections
from wsl.core.collection import Collection
from wsl.core.errors import WslError, check_choice, check_range
from wsl.core.files import digest, fingerprint
from wsl.data.corrections import Corrections
from wsl.data.datamodule import Batches
from wsl.data.store import Store
from wsl.mining.collage import Collages
from wsl.mining.examples import Example, Found, blobs
from wsl.mining.explain import explain_tokens
from wsl.mining.heat import CUES, HeatMapper
from wsl.models.detector import Detector
from wsl.models.encoder import encode
from wsl.models.loading import FILE, find, load
from wsl.models.start import TunableBackbone, fresh_head, inherited_head
from wsl.models.voting_model import VotingModel
from wsl.pipelines.fitting import fit
from wsl.pipelines.run import Run
from wsl.pipelines.stages import Experiment, Extraction, in_pixels
from wsl.regions.backbone import BackboneSpec, FrozenPart

FURTHER_INSTANCE = 0.4  # of the best score of its tag, from which a box counts as another object
COLLAGE_REPEATS = 3
RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "heat": {"rounds": (0, 100)},
    "collages": {"share": (0.0, 10.0), "least": (0, 100_000), "most": (0, 100_000)},
    "detector": {
        "rounds": (0, 20),
        "epochs": (1, 1000),
        "least_steps": (0, 1_000_000),
        "batch_size": (1, 1024),
        "learning_rate": (0.0, 1.0),
    },
}


class Tags(Experiment):
    """The schedule is fixed and the last weights are kept, so no choice needs true boxes."""

    def __init__(self, run: Run, collection: Collection) -> None:
        super().__init__(run, collection)
        for section, keys in RANGES.items():
            for key, (low, high) in keys.items():
                whole = isinstance(low, int)
                check_range(f"{section}.{key}", self.config[section][key], low, high, whole)
        check_range("collages.classes", self.config["collages"]["classes"] or 1, 1, 5000)
        for cue in self.config["heat"]["cues"]:
            check_choice("heat.cues", cue, CUES)
        self.corrections = None
        if self.config["corrected"] is not None:
            file = Path(str(self.config["corrected"])).expanduser()
            run.protect(file)
            self.corrections = Corrections.read(file, self.collection)
            self.collection = self.corrections.relabelled(self.collection)
            self.collection.check_learnable()
        init, unfrozen = self.config["init"], self.config["detector"]["unfreeze"]
        self.earlier: VotingModel | None = None
        if init is not None:
            earlier = load(str(init), "cpu")
            if not isinstance(earlier, VotingModel):
                raise WslError(f"init={init} must be a run of experiment=tags or captions.")
            self.earlier = earlier
            run.protect(find(str(init)))
        spec = self.earlier.spec if self.earlier else BackboneSpec(**self.config["backbone"])
        self.backbone = TunableBackbone(spec, unfrozen)
        self.extraction = Extraction(run, collection.photos, spec)
        self.extraction.extractors["frozen"] = FrozenPart(spec, self.extraction.dtype, unfrozen)

    def annotate(self) -> Detections:
        examples = self._corrected(self._first_guess())
        found = [example.found for example in examples]
        if self.config["detector"]["rounds"]:
            detector, collages = self._new_detector(), []
            for number in range(self.config["detector"]["rounds"]):
                collages += self._collages(examples, number)
                self._fit(detector, examples + collages * COLLAGE_REPEATS, number)
                examples = self._relabel(detector, examples)
            trained = self._model(detector, examples)
            self.run.write(FILE, trained.to_bytes())
            found = [e.found if e.exact else trained.calibrated(e.found) for e in examples]
        self.examples = examples
        return in_pixels(found, self.collection.photos)

    def explanations(self) -> dict[str, Any]:
        tokens = self.extraction["tokens"]
        return {"evidence": explain_tokens(self.examples, tokens, self.collection)}

    def _corrected(self, examples: list[Example]) -> list[Example]:
        if self.corrections is not None:
            boxes = self.corrections.within(self.collection)
            for image, rows in enumerate(boxes.rows_by_image(len(examples))):
                if len(rows):
                    box = boxes.box[rows] / self.collection.photos[image].extent
                    examples[image] = examples[image].with_known(boxes.label[rows], box)
        return examples

    def _first_guess(self) -> list[Example]:
        tokens, collection, examples = self.extraction["tokens"], self.collection, []
        store = tokens if self.backbone.tail is None else self.extraction["frozen"]
        counts = collection.least_objects()
        with self.run.stage("heat"):
            for i, heat in enumerate(self._heat_maps(tokens)):
                found = blobs(heat, collection.tags(i))
                key, labels = collection.photos[i].digest, collection.labels[i]
                examples.append(Example(store, key, labels, counts[i], heat, found))
        return examples

    def _heat_maps(self, tokens: Store) -> list[Tensor]:
        """They depend on every photo and tag, so they are stored together, as one shard."""
        extraction, collection, seed = self.extraction, self.collection, self.config["seed"]
        digests = collection.digests()
        data = fingerprint(tokens.key, digests, digest(collection.labels.numpy().tobytes()))
        settings = {"revision": 1, "from": data, "seed": seed, **self.config["heat"]}
        store = Store(extraction.cache, "heat", settings)
        first: dict[str, int] = {}
        for i, name in enumerate(digests):  # a correction can give two copies different tags
            if not torch.equal(collection.tags(first.setdefault(name, i)), collection.tags(i)):
                digests[i] = f"{name}-{i}"
        if all(ranks.gather(digests[0] in store)):
            return store.read_many(digests, "heat")
        mapper = HeatMapper(collection, tokens, extraction.device, extraction.dtype, seed)
        maps = mapper.maps(**self.config["heat"])
        if not ranks.rank():
            store.write({name: {"heat": heat} for name, heat in zip(digests, maps, strict=True)})
        return maps

    def _new_detector(self) -> Detector:
        classes, photos, seed = self.collection.classes, self.collection.photos, self.config["seed"]
        torch.manual_seed(seed)
        if self.earlier is not None:
            head = inherited_head(self.earlier, classes)
        else:
            some = photos[:: 1 + len(photos) // 200]
            grids = (self.extraction["tokens"].read(p.digest, "tokens")["tokens"] for p in some)
            head = fresh_head(
                torch.cat([g.flatten(0, 1)[::5].float() for g in grids]), len(classes)
            )
        rate = self.config["detector"]["learning_rate"]
        return Detector(head, self.backbone.tail, self.extraction.dtype, rate, seed)

    def _collages(self, examples: list[Example], number: int) -> list[Example]:
        limits, extraction = self.config["collages"], self.extraction
        count = min(limits["most"], max(limits["least"], round(limits["share"] * len(examples))))
        if not count:
            return []
        with self.run.stage("collages"):
            frozen, seed = extraction.extractors["frozen"], f"{self.config['seed']} {number}"
            assert isinstance(frozen, FrozenPart)
            maker, blanks = (
                Collages(self.collection.photos, examples, frozen, seed, limits["classes"]),
                Collages.blanks(count),
            )
            store = encode(maker, blanks, extraction.cache, extraction.device, {})
            return [Collages.example(store, blank) for blank in blanks]

    def _fit(self, detector: Detector, examples: list[Example], number: int) -> None:
        settings = self.config["detector"]
        epochs, size = settings["epochs"], settings["batch_size"]
        inputs = [
            (e.store.key, e.digest, e.labels.tolist(), e.found.box.tolist()) for e in examples
        ]
        wanted = math.ceil(settings["least_steps"] * size / epochs)
        items = examples * max(1, wanted // len(examples))
        items += examples[: max(0, wanted - len(items))]
        batches, name = Batches(items, size, self.config["seed"] + number), f"round{number + 1}"
        with self.run.stage("detector"):
            fit(self.run, name, detector, batches, inputs, epochs, self.extraction.device)

    def _relabel(self, detector: Detector, examples: list[Example]) -> list[Example]:
        detector.to(self.extraction.device).eval()

        def one(example: Example) -> Found:
            if example.exact:
                return example.found
            found: Found = detector(example)
            counted = found.rank() < example.counts[found.label]
            return found[counted | (found.relative_score() >= FURTHER_INSTANCE)]

        with self.run.stage("relabelling"):
            pairs = zip(examples, ranks.spread("Relabelling", one, examples), strict=True)
        return [replace(example, found=found) for example, found in pairs]

    def _model(self, detector: Detector, examples: list[Example]) -> VotingModel:
        """The score 0.5 is put where a box would count as a further instance in a typical photo."""
        known = [example for example in examples if example.exact][:100]
        with torch.no_grad():
            found = [e.found for e in examples if not e.exact] + [detector(e) for e in known]
        best = torch.cat([one.score[one.relative_score() == 1] for one in found])
        midpoint = max(FURTHER_INSTANCE * best.median().item(), 1e-6)
        device, dtype = self.extraction.device, self.extraction.dtype
        return VotingModel(
            self.collection.classes, device, dtype, self.backbone.saved(), detector.head, midpoint
        )
