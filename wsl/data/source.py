"""What every reader returns, and the steps that they share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

import torch

from wsl.core.boxes import Truth
from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Collection
from wsl.core.errors import WslError
from wsl.data.images import survey

MOST_CLASSES = 5000
Names = Sequence[str] | str


@dataclass(frozen=True)
class Source:
    """`truth` is None where nobody drew boxes. Only evaluation may be given it."""

    collection: Collection
    truth: Truth | None
    skipped: list[str]


@dataclass
class Entry:
    """One image as a reader found it. An object is (class, box, ignored in evaluation)."""

    name: str
    path: Path
    tags: set[str] = field(default_factory=set)
    objects: list[tuple[str, Sequence[float], bool]] = field(default_factory=list)
    id: int | None = None


@dataclass(frozen=True)
class Listing:
    """What a reader returns. `boxed` says that the entries' objects are complete."""

    origin: str
    entries: Sequence[Entry]
    boxed: bool = False
    class_ids: Mapping[str, int] | None = None


def class_name(text: object) -> str:
    """One spelling for `Dog`, ` dog ` and `DOG`."""
    return " ".join(normalize("NFC", str(text)).lower().split())


def existing(path: str | Path | None, what: str, folder: bool) -> Path:
    if path is None:
        raise WslError(f"Say where {what} is, with data.path=...")
    found = Path(str(path)).expanduser()
    if not found.exists():
        raise WslError(f"{found}: no such path. It should be {what}.")
    if found.is_dir() != folder:
        raise WslError(f"{found} is a {'file' if folder else 'folder'}. It should be {what}.")
    return found


def assemble(listing: Listing, classes: Names | None = None, exclude: Names = ()) -> Source:
    """Check the files, and turn names into labels.

    A class whose only objects in an image are ignored ones is UNKNOWN there. Copies of one photo
    share their tags, since a copy among the negatives would cancel its own mining score.
    """
    origin, entries = listing.origin, listing.entries
    met = {tag for entry in entries for tag in entry.tags}
    met |= {name for entry in entries for name, _, ignored in entry.objects if not ignored}
    names = _choose_classes(origin, met, classes, exclude)
    class_ids = listing.class_ids or {name: number for number, name in enumerate(sorted(met), 1)}
    column = {name: label for label, name in enumerate(names)}
    found = survey(origin, [(entry.name, entry.path) for entry in entries])
    kept = [(entry, photo) for entry, photo in zip(entries, found, strict=True) if photo]
    known: dict[str, dict[str, int]] = defaultdict(dict)
    for entry, photo in kept:
        for name, _, ignored in [*entry.objects, *((tag, (), False) for tag in entry.tags)]:
            if not ignored or name not in known[photo.digest]:
                known[photo.digest][name] = UNKNOWN if ignored else PRESENT
    labels = torch.full((len(kept), len(names)), ABSENT, dtype=torch.int8)
    for image, (_, photo) in enumerate(kept):
        for name in known[photo.digest].keys() & column.keys():
            labels[image, column[name]] = known[photo.digest][name]
    rows = [
        (image, column[name], box, ignored)
        for image, (entry, _) in enumerate(kept)
        for name, box, ignored in entry.objects
        if name in column
    ]
    photos = [photo if entry.id is None else replace(photo, id=entry.id) for entry, photo in kept]
    return Source(
        Collection(origin, photos, names, [class_ids[name] for name in names], labels),
        Truth.from_rows(rows) if listing.boxed else None,
        [entry.name for entry, photo in zip(entries, found, strict=True) if not photo],
    )


def _choose_classes(origin: str, met: set[str], wanted: Names | None, exclude: Names) -> list[str]:
    def checked(option: str, given: Names) -> list[str]:
        names = [
            class_name(name) for name in (given if isinstance(given, list | tuple) else [given])
        ]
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
    if len(names) > MOST_CLASSES:
        raise WslError(
            f"{origin}: {len(names)} classes is past the limit of {MOST_CLASSES}. "
            "Check that the tags are not captions, or choose some with data.classes=[...]."
        )
    return names
