"""`report/index.html`: a page for reviewing boxes, which needs no server and no network."""

import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from jinja2 import Environment, PackageLoader

from wsl.core.boxes import Detections
from wsl.core.collection import ABSENT, PRESENT, Collection
from wsl.core.evidence import Evidence, Pick, Verdict
from wsl.core.masks import MASK_SIDE, Segmented
from wsl.core.threads import in_threads
from wsl.data.answers import KINDS, WRONG_BOX
from wsl.data.correction_files import REVIEW_FORMAT, REVIEW_VERSION
from wsl.data.corrections import Corrections
from wsl.data.exported import FIELD, record_name
from wsl.data.public_names import public_names, without_folders
from wsl.detectors.saved import THRESHOLD
from wsl.evaluation.precision import Curve
from wsl.outputs import page_data
from wsl.outputs.changes import Changes
from wsl.outputs.commands import export_command, training_command
from wsl.outputs.doubts import doubtful_tags
from wsl.outputs.folders import whole_folder
from wsl.outputs.pictures import HUE_STEP, write_shown

CURVE_POINTS = 100  # one for each unit of the plot's width


@dataclass
class Report:
    """`clips` gives the GIF of each pick in video, relative to the run's folder.

    `threshold` is where the slider starts. `command` is the run's script and its arguments.
    `missing_tags` scores the tags that photos seem to lack. `corrections` are those that the run
    was given: the page saves them again with the new ones, which would otherwise replace them.
    `to_fix` has the photos whose correction would teach the most, the most useful first.
    """

    title: str
    collection: Collection
    found: Detections
    skipped: Mapping[str, str]
    metrics: Mapping[str, float]
    evidence: Evidence = field(default_factory=Evidence)
    curves: Mapping[str, Curve] = field(default_factory=dict)
    concepts: Sequence[Mapping[str, Any]] = ()
    clusters: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    verdicts: Sequence[tuple[str, Verdict]] = ()
    clips: Mapping[Pick, str] = field(default_factory=dict)
    threshold: float = THRESHOLD
    command: Sequence[str] = ()
    missing_tags: Mapping[Pick, float] = field(default_factory=dict)
    corrections: Corrections | None = None
    to_fix: Sequence[int] = ()
    changes: Changes | None = None

    def write(self, path: Path) -> None:
        with whole_folder(path) as folder:
            page_data.write_script(folder, "photos", self._data())
            page_data.write_heat(folder, self.evidence.heat)
            page_data.write_masks(folder, self.found)
            if self.collection.stills:
                self._write_pictures(folder)
            for pick, file in self.clips.items():
                (folder / "clips").mkdir(exist_ok=True)
                shutil.copyfile(path.parent / file, folder / page_data.clip_file(pick))
            (folder / "index.html").write_text(self._page(), "utf-8", "replace")

    @cached_property
    def _names(self) -> dict[str, str]:
        """What the page calls each photo and each skipped file."""
        names = [*(photo.name for photo in self.collection.photos), *self.skipped]
        return dict(zip(names, public_names(names), strict=True))

    def _data(self) -> dict[str, Any]:
        collection = self.collection
        doubts = doubtful_tags(collection, self.found, self.threshold, self.missing_tags)
        earlier = page_data.earlier_corrections(self.corrections, collection)
        answers = page_data.earlier_answers(self.corrections, collection)
        settled = {
            (image, label)
            for image, own in answers.items()
            for label, kind, *_ in own
            if kind != KINDS[WRONG_BOX]
        }
        return {
            "photos": page_data.photo_rows(collection, self.found, self._names),
            "earlier": earlier,
            "answers": answers,
            "doubts": [d for d in doubts if d.image not in earlier and d[:2] not in settled],
            "toFix": [image for image in map(int, self.to_fix) if image not in earlier],
            "heated": sorted({image for image, _ in self.evidence.heat}),
            "nearest": page_data.nearest_negatives(self.evidence),
            "clips": {page_data.key(pick): page_data.clip_file(pick) for pick in self.clips},
        }

    def _write_pictures(self, folder: Path) -> None:
        photos = self.collection.photos

        def save(image: int) -> None:
            write_shown(photos[image], folder / page_data.picture_file(image))

        (folder / "images").mkdir()
        list(in_threads(save, range(len(photos)), "Report"))

    def _settings(self) -> dict[str, Any]:
        """What the page's scripts know before they have any data."""
        return {
            "title": self.title,
            "boxesId": record_name(self.found, self.collection),
            "classes": self.collection.classes,
            "editable": self.collection.stills,
            "threshold": self.threshold,
            "hueStep": HUE_STEP,
            "chunk": page_data.CHUNK,
            "maskSide": MASK_SIDE if isinstance(self.found, Segmented) else None,
            "boxesField": FIELD,
            "answerKinds": KINDS,
            "format": {"format": REVIEW_FORMAT, "format_version": REVIEW_VERSION},
            "exportCommand": export_command(self.command, self.collection.stills),
            "trainingCommand": training_command(self.command),
        }

    def _page(self) -> str:
        collection = self.collection
        counts = ((collection.labels == kind).sum(dim=0).tolist() for kind in (PRESENT, ABSENT))
        boxed = self.found.best()[0].label.bincount(minlength=len(collection.classes)).tolist()
        classes = [
            {"name": name, "cards": cards, "positives": positives, "negatives": negatives}
            for name, cards, positives, negatives in zip(
                collection.classes, boxed, *counts, strict=True
            )
        ]
        scores = [0, 1, self.threshold, *self.found.score[self.found.score.isfinite()].tolist()]
        slider = {"low": math.floor(min(scores)), "high": math.ceil(max(scores))}
        pages = Environment(loader=PackageLoader("wsl.outputs", "page"), autoescape=True)
        lines = {name: _line(curve) for name, curve in self.curves.items()}
        parts = {"classes": classes, "lines": lines, "slider": slider, "settings": self._settings()}
        return pages.get_template("index.html").render(report=self, **parts, **self._messages())

    def _messages(self) -> dict[str, Any]:
        """The texts that may hold paths, without the owner's folders."""
        origin = self.collection.origin
        folders = {Path(origin).absolute().parent, *(p.path.parent for p in self.collection.photos)}
        known = {above for folder in folders for above in (folder, *folder.parents)}
        shown = partial(without_folders, known=known)
        return {
            "origin": Path(origin).name or origin,
            "notes": list(map(shown, self.notes)),
            "skipped": [(self._names[name], shown(why)) for name, why in self.skipped.items()],
        }


def _line(curve: Curve) -> str:
    """The points of an SVG line in a square of 100."""
    step = 1 + len(curve.recall) // CURVE_POINTS
    points = torch.stack([curve.recall, 1 - curve.precision], dim=1) * 100
    return " ".join(
        f"{x:.1f},{y:.1f}" for x, y in [*points[::step].tolist(), *points[-1:].tolist()]
    )
