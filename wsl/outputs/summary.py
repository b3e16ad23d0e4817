"""What a command prints for people."""

from collections.abc import Iterator, Mapping

from wsl.core.collection import ABSENT, PRESENT, UNKNOWN, Bag, Clip, Collection
from wsl.core.evidence import Verdict, worst_first
from wsl.core.names import MAX_NAMED, some_names
from wsl.outputs.tables import aligned

COLUMNS = {"CorLoc": ("corloc", "corloc"), "AP": ("ap", "map")}  # prefix, and key of the mean
MAX_ROWS, FEW = 40, 5
# Tags that may name a thing, or say that there is none.
DOUBTFUL = ("healthy", "ok", "clean", "clear", "other", "unknown", "no", "false")


def describe_data(collection: Collection, skipped: int) -> str:
    kind = {Clip: "clips", Bag: "bags"}.get(type(collection.photos[0]), "images")
    text = f"{collection.origin}: {len(collection.photos)} {kind}"
    if collection.classes:
        text += f", {len(collection.classes)} classes"
    return text + (f", {skipped} unreadable {kind} skipped" if skipped else "")


def labels_table(collection: Collection) -> str:
    """How many photos have each class and how many lack it, the commonest classes first."""
    kinds = {"positives": PRESENT, "negatives": ABSENT}
    kinds |= {"unknown": UNKNOWN} if (collection.labels == UNKNOWN).any() else {}
    counts = ((collection.labels == kind).sum(dim=0).tolist() for kind in kinds.values())
    rows = sorted(zip(collection.classes, *counts, strict=True), key=lambda row: -row[1])
    more = f"\n... and {len(rows) - MAX_ROWS} more" if len(rows) > MAX_ROWS else ""
    return aligned(("class", *kinds), rows[:MAX_ROWS]) + more


def suspicions(collection: Collection) -> Iterator[str]:
    """What is probably a mistake in the labels, or will give poor boxes."""
    classes, present = collection.classes, collection.labels == PRESENT
    _, group = present.T.unique(dim=0, return_inverse=True)
    for shared in (group.bincount() > 1).nonzero()[:MAX_NAMED, 0]:
        names = [classes[label] for label in (group == shared).nonzero()[:, 0]]
        yield f"These always appear together, so they cannot be told apart: {some_names(names)}."
    spellings = {_letters(name): name for name in classes}
    for name in classes:
        other = spellings.get(_letters(name) + "s") or spellings[_letters(name)]
        if other != name:
            yield f'"{name}" and "{other}" look like one class, and are negatives of each other.'
    for name in classes:
        if name in DOUBTFUL or (name == "0" and set(classes) == {"0", "1"}):
            yield f'"{name}" is a class. If it is no thing to find, use data.exclude=[{name}].'
    everywhere = ~(collection.labels == ABSENT).any(dim=0)
    if names := [classes[label] for label in everywhere.nonzero()[:, 0]]:
        yield (
            f"No image is without {some_names(names)}. experiment=tags then takes the other "
            "regions of the same images as negatives, and boxes what stands out. Add some without."
        )
    for kind, text in ((PRESENT, "with"), (ABSENT, "without")):
        counts = (collection.labels == kind).sum(dim=0)
        rare = [classes[k] for k in ((counts < FEW) & (counts > 0)).nonzero()[:, 0]]
        if rare and not (collection.captions and collection.counts is not None):
            yield f"Too few to learn from: under {FEW} images are {text} {some_names(rare)}."
    unlabelled = (collection.labels == UNKNOWN).all(dim=1).nonzero()[:, 0]
    if names := [collection.photos[image].name for image in unlabelled]:
        yield f"{len(names)} images are neither positives nor negatives: {some_names(names)}."


def verdicts_table(verdicts: dict[str, Verdict]) -> str:
    rows = worst_first(verdicts)[:MAX_ROWS]
    cells = [(name, f"{one.trust:.2f}", one.grade) for name, one in rows]
    header, *lines = aligned(("class", "trust", "verdict"), cells).split("\n", len(rows))
    lines = [f"{line}  {one.advice}".rstrip() for line, (_, one) in zip(lines, rows, strict=True)]
    more = [f"... and {len(verdicts) - MAX_ROWS} more"] if len(verdicts) > MAX_ROWS else []
    return "\n".join([header, *lines, *more])


def metrics_table(metrics: Mapping[str, float]) -> str:
    """Each class's figures and their means, in percent."""
    names = [key.removeprefix("corloc/") for key in metrics if key.startswith("corloc/")]
    keys = [(name, [f"{prefix}/{name}" for prefix, _ in COLUMNS.values()]) for name in names]
    keys.append(("mean", [mean for _, mean in COLUMNS.values()]))
    rows = [(name, *(f"{100 * metrics[key]:.1f}" for key in own)) for name, own in keys]
    return aligned(("class", *COLUMNS), rows)


def _letters(name: str) -> str:
    return "".join(letter for letter in name if letter not in " _-")
