"""What a command prints for people."""

from collections.abc import Mapping

from wsl.core.collection import Collection

COLUMNS = {"CorLoc": ("corloc", "corloc"), "AP": ("ap", "map")}  # prefix, and key of the mean


def describe_data(collection: Collection, skipped: int) -> str:
    text = f"{collection.origin}: {len(collection.photos)} images"
    if collection.classes:
        text += f", {len(collection.classes)} classes"
    return text + (f", {skipped} unreadable images skipped" if skipped else "")


def metrics_table(metrics: Mapping[str, float]) -> str:
    """Each class's figures and their means, in percent."""
    names = [key.removeprefix("corloc/") for key in metrics if key.startswith("corloc/")]
    rows = [(name, [f"{prefix}/{name}" for prefix, _ in COLUMNS.values()]) for name in names]
    rows.append(("mean", [mean for _, mean in COLUMNS.values()]))
    width = max(len(name) for name in ["class", *names])
    lines = ["class".ljust(width) + "".join(title.rjust(8) for title in COLUMNS)]
    for name, keys in rows:
        lines.append(name.ljust(width) + "".join(f"{100 * metrics[key]:8.1f}" for key in keys))
    return "\n".join(lines)
