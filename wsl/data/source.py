"""What every reader returns, and the steps that they share."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import repeat
from operator import mul
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wsl.core.boxes import Truth
from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Collection, Photo
from wsl.core.errors import WslError
from wsl.core.names import class_name, means_nothing
from wsl.core.progress import progress
from wsl.core.threads import in_threads
from wsl.data.copies import spare_copies
from wsl.data.images import UNREADABLE
from wsl.data.survey import Survey

log = logging.getLogger(__name__)

MAX_CLASSES = 5000
MAX_COUNT = 100  # as for captions. A count is a lower bound, so a larger one is still met
UNLABELLED = {"unlabeled", "unlabelled"}  # Roboflow's tag for a photo that nobody has tagged
Names = Sequence[str] | str


@dataclass(frozen=True)
class Source:
    """`truth` is None where nobody drew boxes. Only evaluation may be given it.

    `skipped` says why each file that is left out could not be read.
    """

    collection: Collection
    truth: Truth | None
    skipped: dict[str, str]


@dataclass
class Entry:
    """One image as a reader found it. An object is (class, box, ignored in evaluation).

    The classes that it is not tagged with are absent from it, unless they are `unknown`. If it
    is not `labelled`, all are unknown but the `absent` ones. `counts` says how many objects of a
    tag it has at least.
    `describe` checks a file that is no image, and raises `OSError` or `ValueError` if it cannot be
    read.
    """

    name: str
    path: Path
    tags: set[str] = field(default_factory=set)
    objects: list[tuple[str, Sequence[float], bool]] = field(default_factory=list)
    id: int | None = None
    captions: list[str] = field(default_factory=list)
    labelled: bool = True
    describe: Callable[[str, Path], Photo] | None = None
    unknown: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    counts: dict[str, int] = field(default_factory=dict)


Kept = list[tuple[Entry, Photo]]


@dataclass(frozen=True)
class Listing:
    """What a reader returns. `boxed` says that the entries' objects are true boxes.

    They are in pixels, or in `fractions` of their images. A `literal` name is a class even if it
    is a word for "nothing here".
    """

    origin: str
    entries: Sequence[Entry]
    boxed: bool = False
    class_ids: Mapping[str, int] | None = None
    fractions: bool = False
    literal: Iterable[str] = ()


def existing(path: str | Path | None, what: str, folder: bool, key: str = "data.path") -> Path:
    if path is None:
        raise WslError(f"Say where {what} is, with {key}=...")
    found = Path(str(path)).expanduser()
    if not found.exists():
        raise WslError(f"{found}: no such path. It should be {what}.")
    if found.is_dir() != folder:
        raise WslError(f"{found} is a {'file' if folder else 'folder'}. It should be {what}.")
    return found


def listed(names: Names) -> list[str]:
    return [class_name(name) for name in (names if isinstance(names, list | tuple) else [names])]


def assemble(
    listing: Listing, classes: Names | None = None, exclude: Names = (), cache: Path | None = None
) -> Source:
    """Check the files, and turn names into labels.

    A class whose only objects in an image are ignored ones is UNKNOWN there. Copies of one photo
    share their tags, since a copy among the negatives would cancel its own mining score.
    """
    origin, entries = listing.origin, listing.entries
    met = _classes_met(listing, classes)
    captioned = any(entry.captions for entry in entries)
    names = _choose_classes(origin, met, classes, exclude) if met or not captioned else []
    class_ids = listing.class_ids or {name: number for number, name in enumerate(sorted(met), 1)}
    column = {name: label for label, name in enumerate(names)}
    kept, skipped = _check_files(origin, entries, Survey(cache, origin))
    photos = [photo for _, photo in kept]
    captions: dict[str, dict[str, None]] = defaultdict(dict)
    for entry, photo in kept:
        captions[photo.digest] |= dict.fromkeys(entry.captions)
    labels, counts = _labels(kept, column, UNLABELLED - met)
    collection = Collection(
        origin,
        photos,
        names,
        [class_ids[name] for name in names],
        spare_copies(photos, labels),
        [list(captions[photo.digest]) for photo in photos] if captioned else None,
        counts if (counts > 1).any() else None,
    )
    truth = _truth(kept, column, listing.fractions) if listing.boxed else None
    return Source(collection, truth, skipped)


def _classes_met(listing: Listing, wanted: Names | None) -> set[str]:
    """Words for "nothing here" are no classes, unless they are wanted or someone boxed them."""
    uses = Counter(tag for entry in listing.entries for tag in entry.tags)
    boxed = {name for e in listing.entries for name, _, ignored in e.objects if not ignored}
    meant = {*boxed, *listing.literal, *listed(() if wanted is None else wanted)}
    nothing = sorted(name for name in uses.keys() - meant if means_nothing(name))
    if nothing and wanted is None:
        log.info(
            'These mean "nothing here", and are no classes unless data.classes names them: %s.',
            ", ".join(f"{name} ({uses[name]} images)" for name in nothing),
        )
    return (uses.keys() | boxed) - set(nothing) - (UNLABELLED - meant)


def _labels(kept: Kept, column: Mapping[str, int], unseen: set[str]) -> tuple[Tensor, Tensor]:
    """Of what a file and its copies say of a class, present counts first, and then unknown.

    A tag among `unseen` says that nobody has labelled the photo.
    """
    known: dict[str, dict[str, int]] = defaultdict(dict)
    for entry, photo in kept:
        own = known[photo.digest]
        for name in entry.absent:
            own.setdefault(name, ABSENT)
        for name in (*entry.unknown, *(name for name, _, ignored in entry.objects if ignored)):
            own[name] = own.get(name) or UNKNOWN
        for name in (*entry.tags, *(name for name, _, ignored in entry.objects if not ignored)):
            own[name] = max(own.get(name, PRESENT), entry.counts.get(name, PRESENT), PRESENT)
    labels = np.full((len(kept), len(column)), ABSENT, np.int8)
    counts = np.zeros_like(labels, np.uint8)
    for image, (entry, photo) in enumerate(kept):
        if not entry.labelled or entry.tags & unseen:
            labels[image] = UNKNOWN
        for name, value in known[photo.digest].items():
            if name in column:
                labels[image, column[name]] = min(value, PRESENT)
                counts[image, column[name]] = min(max(value, 0), MAX_COUNT)
    return torch.from_numpy(labels), torch.from_numpy(counts)


def _truth(kept: Kept, column: Mapping[str, int], fractions: bool) -> Truth:
    rows, boxless = [], 0
    for image, (entry, photo) in enumerate(kept):
        scale = photo.sides * 2 if fractions else repeat(1)
        for name, box, ignored in entry.objects:
            if name in column:
                rows.append(
                    (image, column[name], list(map(mul, box, scale, strict=False)), ignored)
                )
        boxless += len((entry.tags & column.keys()) - {name for name, _, _ in entry.objects})
    if boxless and rows:
        log.warning("%d tags have no true box, so even a right box there scores as wrong.", boxless)
    return Truth.from_rows(rows)


def _check_files(
    origin: str, entries: Sequence[Entry], survey: Survey
) -> tuple[Kept, dict[str, str]]:
    """Stops as soon as most files have failed, since the cause is then not a damaged file."""

    def describe(entry: Entry) -> Photo | str:
        try:
            return (entry.describe or survey.describe)(entry.name, entry.path)
        except FileNotFoundError:
            return "no such file"
        except UNREADABLE as error:
            return str(error)

    if not entries:
        raise WslError(f"{origin}: there are no images in it.")
    kept, failed = [], []
    known = [None if e.describe else survey.recall(e.name, e.path) for e in entries]
    unseen = [entry for entry, photo in zip(entries, known, strict=True) if photo is None]
    with closing(in_threads(describe, unseen)) as new:
        results = progress("Checking files", (photo or next(new) for photo in known), len(entries))
        for number, (entry, found) in enumerate(zip(entries, results, strict=True), 1):
            if isinstance(found, Photo):
                key = number if entry.id is None else entry.id
                kept.append((entry, replace(found, id=key, place=(number - 1, len(entries)))))
                continue
            failed.append((entry, found))
            if 2 * len(failed) > len(entries):
                raise WslError(
                    f"{origin}: at least {len(failed)} of {len(entries)} files are missing or "
                    f"unreadable. The first is {failed[0][0].path}: {failed[0][1]}."
                )
    survey.save()
    for entry, reason in failed:
        log.warning("Skipped %s: %s", entry.path, reason)
    return kept, {entry.name: reason for entry, reason in failed}


def _choose_classes(origin: str, met: set[str], wanted: Names | None, exclude: Names) -> list[str]:
    def checked(option: str, given: Names) -> list[str]:
        names = listed(given)
        for name in names:
            if name not in met:
                raise WslError(
                    f'{origin}: data.{option} names "{name}", but no image has it. '
                    f"The classes are: {', '.join(sorted(met)[:100])}."
                )
        return names

    chosen = sorted(met) if wanted is None else checked("classes", wanted)
    left_out = checked("exclude", exclude)
    names = [name for name in dict.fromkeys(chosen) if name not in left_out]
    if len(names) > MAX_CLASSES:
        raise WslError(
            f"{origin}: {len(names)} classes is past the limit of {MAX_CLASSES}. "
            "Check that the tags are not captions, or choose some with data.classes=[...]."
        )
    return names
