"""`experiment=tags`: guesses from heat maps, objects from negative mining, and a detector."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from wsl.core.boxes import Detections
from wsl.core.collection import ABSENT, Collection
from wsl.core.errors import WslError
from wsl.core.evidence import renumbered
from wsl.core.names import some_names
from wsl.core.settings import plain
from wsl.data.corrections import Corrections
from wsl.detectors.cascade.distilling import distil
from wsl.detectors.cascade.model import CascadeModel, EdgeModel
from wsl.detectors.cascade.training import Start
from wsl.detectors.model import Model, read_model
from wsl.detectors.saved import FILE, TEACHER, model_file
from wsl.detectors.voting.model import VotingModel
from wsl.discovery.alternation import Alternation
from wsl.discovery.explain import explain_tokens, missing_tags
from wsl.discovery.feedback import Feedback
from wsl.discovery.guessing import Guesser
from wsl.discovery.objects.stages import mine_objects
from wsl.discovery.objects.trust import confirmation, verdicts
from wsl.discovery.priority import to_fix
from wsl.discovery.sampling import sample_photos
from wsl.discovery.settings import TagsSettings
from wsl.discovery.streaming import streamed
from wsl.engine.run import Run
from wsl.engine.seeds import seeded
from wsl.method import Experiment
from wsl.regions.backbone import BackboneSpec
from wsl.regions.extraction import Extraction

log = logging.getLogger(__name__)


class Tags(Experiment[TagsSettings]):
    """The schedule is fixed and the last weights are kept, so no choice needs true boxes.

    It learns from the photos of `sample`, and `learnt` is their collection. The model then boxes
    any others.
    """

    needs_negatives = False

    def __init__(self, run: Run, collection: Collection, settings: TagsSettings) -> None:
        super().__init__(run, collection, settings)
        self.tagged, reviewed = self.collection, []  # before any correction
        if settings.corrected is not None:
            file = Path(settings.corrected)
            run.protect(file)
            self.corrections = given = Corrections.read(file, self.collection, run.cache)
            self.collection = given.relabelled(self.collection)
            self.collection.check_learnable(self.needs_negatives)
            reviewed = [*given.images.tolist(), *given.answered.image.tolist()]
        count = settings.learnt_photos(len(collection.photos))
        self.sample = sorted({*sample_photos(self.tagged, count, [], run.seed), *reviewed})
        earlier, self.earlier_cascade = self._read_earlier(settings.init)
        spec = earlier.spec if earlier else BackboneSpec(**plain(settings.backbone))
        self.extraction = Extraction(run, [collection.photos[i] for i in self.sample], spec)
        self.guesser = Guesser(self.extraction, settings, earlier)
        self.mines_objects = settings.mined_photos(count) > 0
        self.kind = settings.saved_kind(count) or (self.earlier_cascade or VotingModel).kind
        cascades = self.earlier_cascade is not None and self.kind == CascadeModel.kind
        self.keeps_classes = settings.keep_classes and cascades

    def learnable(self, collection: Collection) -> Collection:
        """The sample, without any classes that are not worth learning."""
        return collection

    def annotate(self) -> Detections:
        uncorrected, guesser = self._settle_labels(), self.guesser
        self._tell_of_earlier_classes()
        if self.mines_objects:
            found = self._objects(uncorrected)
        else:
            guessed = guesser.guess(self.learnt, self.feedback.corrected)
            found = self.feedback.obeyed(guessed, len(self.sample))
        guesser.take(found)
        self.found, self.whole = found, self.extraction["whole"]  # a stage needs all ranks
        parts = [replace(found, image=torch.tensor(self.sample)[found.image])]
        if guesser.voting is not None:
            parts += self._others(self._save(guesser.voting))
        return self.collection.in_pixels(
            Detections.join(parts).by_image() if parts[1:] else parts[0]
        )

    def explanations(self) -> dict[str, Any]:
        tokens, guesser, sample = self.extraction["tokens"], self.guesser, self.sample
        evidence = explain_tokens(guesser.examples, tokens, self.learnt)
        shown: dict[str, Any] = {"evidence": evidence.renumbered(sample)}
        shown["to_fix"] = [sample[image] for image in self._to_fix()]
        if guesser.voting is not None and guesser.backbone.tail is None:  # else they are not stored
            voting = guesser.voting.to(self.run.device)
            scores = voting.presence(self.learnt.photos, {"tokens": tokens})
            missing = missing_tags(torch.stack(scores), self.learnt)
            shown["missing_tags"] = renumbered(missing, sample)
        return shown

    def _settle_labels(self) -> Collection:
        """Set `learnt` and `feedback`, and leave `collection` only the classes that are learnt.
        Returns `learnt` with its tags as they were before any correction."""
        given, rows = self.collection.with_photos(self.sample), torch.tensor(self.sample)
        self.learnt = learnt = self.learnable(given)
        kept = list(map(given.classes.index, learnt.classes))
        whole = self.collection.with_classes(kept)
        whole = replace(whole, labels=whole.labels.index_put((rows,), learnt.labels))
        self.collection, self.feedback = whole, Feedback()
        if (fixes := self.corrections) is not None:
            self.feedback = Feedback(fixes.by_photo(whole), fixes.answers(whole)).among(self.sample)
        before = self.tagged.labels[rows][:, kept]
        return replace(learnt, labels=learnt.labels.where(before == given.labels[:, kept], before))

    def _to_fix(self) -> list[int]:
        """Without verdicts, all classes are trusted alike."""
        looks = torch.stack(self.whole.read_many(self.learnt.digests(), "features"))
        trust = [self.verdicts[n].trust if self.verdicts else 1.0 for n in self.learnt.classes]
        return to_fix(self.found, looks, torch.tensor(trust), list(self.feedback.corrected))

    def _others(self, model: Model) -> list[Detections]:
        """The boxes of the tagged photos outside the sample, if there are any."""
        tagged = self.collection.min_objects().any(dim=1)
        tagged[self.sample] = False
        if not (images := tagged.nonzero()[:, 0].tolist()):
            return []
        log.info("Learnt from %d photos. The model boxes %d more.", len(self.sample), len(images))
        with self.run.stage("streaming"):
            return [streamed(self.run, model.to(self.run.device).eval(), self.collection, images)]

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
            if content["kind"] != CascadeModel.kind:
                return VotingModel.restore(content, torch.float32), None
            voting = VotingModel.restore(content | content["heads"][0], torch.float32)
            return voting, CascadeModel.restore(content, torch.float32)

    def _objects(self, uncorrected: Collection) -> Detections:
        """Feedback teaches mining how far to trust the guesses, so these must not have seen it.
        That also leaves them, and SAM's work on them, in the cache for the next run."""
        collection, guesser, limits = self.learnt, self.guesser, self.settings.objects
        feedback = self.feedback
        guesser.guess(uncorrected, {})
        guessed = guesser.retag(collection)
        retagged = (uncorrected.labels != collection.labels).any(dim=1).nonzero()[:, 0].tolist()
        first = sorted({*feedback.images, *retagged})
        sample = sample_photos(collection, limits.photos, first, self.run.seed)
        mined = mine_objects(
            self.extraction, collection, sample, guesser.examples, guessed, feedback
        )
        rounds = limits.redrawings(len(collection.photos) - len(sample))
        found = self._alternation.boxes(mined, rounds)
        confirmed = confirmation(found, len(collection.classes)) if rounds else None
        self.verdicts = verdicts(mined.terms, collection, confirmed)
        return found

    @cached_property
    def _alternation(self) -> Alternation:
        assert self.guesser.voting is not None
        start = Start(self.guesser.voting.spec, self.earlier_cascade, self.keeps_classes)
        return Alternation(self.run, self.learnt, self.feedback, self.settings.cascade, start)

    def _save(self, voting: VotingModel) -> Model:
        """Returns the most accurate model. A cascade's file keeps the voting head too, from which
        `init` guesses in new photos."""
        if self.kind == voting.kind:
            self.run.write(FILE, voting.to_bytes())
            return voting
        cascade = self._alternation.detector(self.found)
        content = cascade.to_bytes(head_state=voting.content()["head_state"])
        if self.kind == EdgeModel.kind:
            self.run.write(TEACHER, content)
            photos, absent = self.learnt.photos, self.learnt.labels == ABSENT
            content = distil(self.run, photos, cascade, self.settings.edge, absent).to_bytes()
        self.run.write(FILE, content)
        return cascade

    def _tell_of_earlier_classes(self) -> None:
        earlier = self.earlier_cascade or self.guesser.earlier
        others = [
            n for n in (earlier.classes if earlier else ()) if n not in self.collection.classes
        ]
        if others and self.keeps_classes:
            log.info("The model will still find %s, as init does.", some_names(others))
        elif others and self.settings.keep_classes:
            log.warning(
                "Warning: the model will no longer find %s, since only a cascade that starts from "
                "a cascade keeps classes. Add photos of them.",
                some_names(others),
            )
