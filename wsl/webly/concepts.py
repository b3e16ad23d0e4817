"""The stages that turn captions into labels: parsing, and pruning what cannot be seen."""

import json
import logging
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Collection
from wsl.core.errors import WslError
from wsl.core.settings import plain
from wsl.core.threads import in_threads
from wsl.data.readers.folder import read_folder
from wsl.data.source import assemble, existing, listed
from wsl.engine import ranks
from wsl.engine.run import Run
from wsl.regions.extraction import Extraction
from wsl.text.synonyms import Synonyms
from wsl.webly.settings import ConceptSettings
from wsl.webly.visual import centred, visualness
from wsl.webly.vocabulary import (
    label_photos,
    merge_words,
    min_photos,
    name_concepts,
    parse_corpus,
    word_uses,
)

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class Concepts:
    """`collection` has the concepts as its classes. Any tags that it came with are dropped."""

    def __init__(
        self,
        run: Run,
        collection: Collection,
        settings: ConceptSettings,
        synonyms_file: str | Path | None = None,
    ) -> None:
        self.run, self.settings = run, settings
        if self.settings.examples == "folder":
            existing(self.settings.folder, "a folder for each concept", True, "concepts.folder")
        if self.settings.examples == "openverse":
            from wsl.data.readers.openverse import Openverse  # needs an extra

            self.web = Openverse(run.cache / "openverse", **plain(settings.openverse))
        min_uses = settings.least_photos or min_photos(len(collection.photos))
        self.synonyms = synonyms = Synonyms(synonyms_file)
        with run.stage("parsing"):
            parsed = parse_corpus(collection, self.settings.tagger)
            concept_of = merge_words(parsed, synonyms) if self.settings.merge else {}
            named = [name_concepts(captions, concept_of) for captions in parsed]
            self.collection = self._chosen(
                label_photos(collection, named, min_uses, synonyms), synonyms
            )
        self.words: dict[str, list[str]] = defaultdict(list)
        for word, _ in word_uses(parsed).most_common():
            self.words[concept_of.get(word, word)].append(word)
        self.denied = {p.id: own.denied for p, own in zip(collection.photos, named, strict=True)}
        self.rows: list[dict[str, Any]] = []

    def _chosen(self, collection: Collection, synonyms: Synonyms) -> Collection:
        """Apply `data.classes` and `data.exclude`, and drop concepts that have no negatives."""
        classes, origin = self.run.classes, collection.origin

        def labels_of(names: Any) -> set[int]:
            given = listed(names)
            return {
                label
                for label, name in enumerate(collection.classes)
                if any(
                    name in (word, synonyms.name(word)) or synonyms.name(name) == word
                    for word in given
                )
            }

        wanted = set(range(len(collection.classes)))
        if classes is not None:
            if missing := [name for name in listed(classes) if not labels_of(name)]:
                raise WslError(
                    f'{origin}: data.classes names "{missing[0]}", but too few captions do. '
                    f"The concepts are: {', '.join(collection.classes[:100])}."
                )
            wanted = labels_of(classes)
        wanted -= labels_of(self.run.exclude)
        everywhere = {label for label in wanted if not len(collection.negatives(label))}
        names = ", ".join(collection.classes[label] for label in sorted(everywhere))
        if wanted == everywhere:
            raise WslError(
                f"{origin}: no concept is left to learn. Each needs photos whose captions do not "
                f"name it{f', and there are none for: {names}' if names else ''}."
            )
        if everywhere:
            log.warning("Left out, since no photo is without them: %s", names)
        return collection.with_classes(sorted(wanted - everywhere))

    def prune(self, collection: Collection, extraction: Extraction) -> Collection:
        """Keep the concepts whose AP reaches `least_ap`. One with too few examples stays."""
        min_ap = self.settings.least_ap
        aps = np.full(len(collection.classes), np.nan)
        if self.settings.doubt or (min_ap and self.settings.examples == "corpus"):
            aps, alike = self._visualness(collection, extraction)
            if self.settings.doubt:
                doubted = alike & (collection.labels == ABSENT) & ~self._denials(collection)
                collection = replace(
                    collection, labels=collection.labels.masked_fill(doubted, UNKNOWN)
                )
        if min_ap and self.settings.examples != "corpus":
            examples = self._examples()
            elsewhere = Extraction(self.run, examples.photos, extraction.backbone)
            ap_of = dict(
                zip(examples.classes, self._visualness(examples, elsewhere)[0], strict=True)
            )
            aps = np.array([ap_of.get(name, np.nan) for name in collection.classes])
        photos = (collection.labels == PRESENT).sum(dim=0).tolist()
        self.rows = [
            {
                "name": name,
                "words": self.words[name],
                "photos": count,
                "ap": None if math.isnan(ap) else round(ap, 4),
                "kept": not ap < min_ap,
                "reason": "Its photos cannot be told from the others" if ap < min_ap else None,
            }
            for name, count, ap in zip(collection.classes, photos, aps.tolist(), strict=True)
        ]
        self._write()
        kept = [label for label, row in enumerate(self.rows) if row["kept"]]
        if not kept:
            raise WslError(
                f"{collection.origin}: none of the {len(aps)} concepts can be told from the other "
                f"images (the best AP is {aps.max():.2f}).\nAdd photos, or lower concepts.least_ap."
            )
        log.info("%d of %d concepts can be seen, and are kept.", len(kept), len(aps))
        return collection.with_classes(kept)

    def drop(self, collection: Collection, reasons: dict[str, str]) -> Collection:
        """Leave out further concepts after pruning, and record why."""
        for row in self.rows:
            if row["name"] in reasons:
                row.update(kept=False, reason=reasons[row["name"]])
        self._write()
        return collection.with_classes(
            [label for label, name in enumerate(collection.classes) if name not in reasons]
        )

    def _denials(self, collection: Collection) -> torch.Tensor:
        """The (photos, concepts) that a caption says are not there, whatever they look like."""
        column = {name: label for label, name in enumerate(collection.classes)}
        denials = torch.zeros(collection.labels.shape, dtype=torch.bool)
        for image, photo in enumerate(collection.photos):
            for name in self.denied[photo.id] & column.keys():
                denials[image, column[name]] = True
        return denials

    def _write(self) -> None:
        content = {"format_version": FORMAT_VERSION, "concepts": self.rows}
        self.run.write("concepts.json", json.dumps(content, indent=1, ensure_ascii=False))

    def _visualness(
        self, collection: Collection, extraction: Extraction
    ) -> tuple[Any, torch.Tensor]:
        """Each concept's AP, and the (photos, concepts) that look like it."""
        store, seed = extraction["whole"], self.run.seed

        def compute() -> dict[str, torch.Tensor]:
            digests = collection.digests()
            descriptors = centred(torch.stack(store.read_many(digests, "features")))
            columns = list(collection.labels.T.numpy())
            seen = list(
                in_threads(
                    lambda one: visualness(descriptors, one, seed), columns, "Pruning concepts"
                )
            )
            alike = torch.from_numpy(np.stack([one.alike for one in seen], axis=1))
            return {"ap": torch.tensor([float(one.ap) for one in seen]), "alike": alike}

        with self.run.stage("concept_pruning"):
            record = extraction.summary("sight", collection, [store.key, seed], compute)
        return record["ap"].double().numpy(), record["alike"]

    def _examples(self) -> Collection:
        if self.settings.examples == "folder":
            return assemble(read_folder(self.settings.folder)).collection
        with self.run.stage("openverse"), ranks.first_rank_first():
            return assemble(self.web.examples(self.collection.classes)).collection


def has_only_tags(collection: Collection) -> bool:
    return bool(collection.classes) and not any(map(any, collection.captions or []))


def write_clusters(run: Run, clusters: list[list[str]]) -> None:
    """One cluster a line, its commonest word first."""
    run.write("clusters.txt", "".join(", ".join(words) + "\n" for words in clusters))
