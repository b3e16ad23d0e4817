"""`experiment=tags`: guesses from heat maps, objects from negative mining, and a detector."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from wsl.core.boxes import Detections, Instances
from wsl.core.collection import ABSENT, Collection
from wsl.core.errors import WslError
from wsl.core.settings import plain
from wsl.data.corrections import Corrections
from wsl.detectors.cascade.distilling import distil
from wsl.detectors.cascade.model import CascadeModel, EdgeModel
from wsl.detectors.model import read_model
from wsl.detectors.saved import FILE, TEACHER, model_file
from wsl.detectors.voting.model import VotingModel
from wsl.discovery.alternation import Alternation
from wsl.discovery.explain import explain_tokens, missing_tags
from wsl.discovery.guessing import Guesser
from wsl.discovery.objects.stages import mine_objects, sample_photos
from wsl.discovery.settings import TagsSettings
from wsl.engine.run import Run
from wsl.engine.seeds import seeded
from wsl.method import Experiment
from wsl.regions.backbone import BackboneSpec
from wsl.regions.extraction import Extraction


class Tags(Experiment[TagsSettings]):
    """The schedule is fixed and the last weights are kept, so no choice needs true boxes."""

    needs_negatives = False

    def __init__(self, run: Run, collection: Collection, settings: TagsSettings) -> None:
        super().__init__(run, collection, settings)
        if settings.corrected is not None:
            file = Path(settings.corrected)
            run.protect(file)
            self.corrections = Corrections.read(file, self.collection, run.cache)
            self.collection = self.corrections.relabelled(self.collection)
            self.collection.check_learnable(self.needs_negatives)
        earlier, self.earlier_cascade = self._read_earlier(settings.init)
        spec = earlier.spec if earlier else BackboneSpec(**plain(settings.backbone))
        self.extraction = Extraction(run, collection.photos, spec)
        self.guesser = Guesser(self.extraction, settings, earlier)

    def annotate(self) -> Detections:
        collection, settings, guesser = self.collection, self.settings, self.guesser
        corrected = self.corrections.by_photo(collection) if self.corrections else {}
        # Corrections teach mining how far to trust the guesses, so these must not have seen them.
        found = guesser.guess(collection, {} if settings.mines_objects else corrected)
        if (voting := guesser.voting) is None:
            return collection.in_pixels(found)
        alternation = Alternation(
            self.run, collection, corrected, settings.cascade, voting.spec, self.earlier_cascade
        )
        if settings.mines_objects:
            sample = sample_photos(collection, settings.objects.photos, corrected, self.run.seed)
            mined, self.verdicts = mine_objects(
                self.extraction, collection, sample, guesser.examples, found, corrected
            )
            found = alternation.boxes(mined, sample, settings.objects.rounds)
        if (settings.saved_kind or (self.earlier_cascade or voting).kind) == voting.kind:
            self.run.write(FILE, voting.to_bytes())
        else:
            self._save(alternation.detector(found), voting)
        self.found = found
        return collection.in_pixels(found)

    def explanations(self) -> dict[str, Any]:
        tokens, collection, guesser = self.extraction["tokens"], self.collection, self.guesser
        examples = guesser.examples
        if guesser.voting is not None:
            parts = zip(examples, Instances.split(self.found, len(examples)), strict=True)
            examples = [replace(example, boxes=own) for example, own in parts]
        shown: dict[str, Any] = {"evidence": explain_tokens(examples, tokens, collection)}
        if guesser.voting is not None and guesser.backbone.tail is None:  # else they are not stored
            voting = guesser.voting.to(self.run.device)
            scores = voting.presence(collection.photos, {"tokens": tokens})
            shown["missing_tags"] = missing_tags(torch.stack(scores), collection)
        return shown

    def _read_earlier(
        self, init: str | Path | None
    ) -> tuple[VotingModel | None, CascadeModel | None]:
        """An edge detector cannot be trained further, but the cascade that taught it can."""
        if init is None:
            return None, None
        content = read_model(file := model_file(init))
        self.run.protect(file)
        if content["kind"] == EdgeModel.kind:
            content = read_model(file := file.with_name(TEACHER))
            self.run.protect(file)
        if "head_state" not in content:
            raise WslError(f"init={init} must be a run of experiment=tags or captions.")
        with seeded(self.run.seed):
            voting = VotingModel.restore(content, torch.float32)
            is_cascade = content["kind"] == CascadeModel.kind
            return voting, CascadeModel.restore(content, torch.float32) if is_cascade else None

    def _save(self, cascade: CascadeModel, voting: VotingModel) -> None:
        """A cascade's file keeps the voting head too, from which `init` guesses in new photos."""
        content = cascade.to_bytes(head_state=voting.content()["head_state"])
        if self.settings.detector.kind == EdgeModel.kind:
            self.run.write(TEACHER, content)
            photos, absent = self.collection.photos, self.collection.labels == ABSENT
            content = distil(self.run, photos, cascade, self.settings.edge, absent).to_bytes()
        self.run.write(FILE, content)
