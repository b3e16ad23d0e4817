"""AP50 against the number of corrected photos, in the report's order and in a random one.

    python benchmarks/corrections.py DOMAINS runs/corrections --photos 5 20 50 --test

Corrections are simulated from true boxes. `ours` takes the report's "Fix these first", and
`random` any tagged photos. The sets and splits are those of `domains.py`.
"""

import argparse
import json
import random
import time
from pathlib import Path
from statistics import fmean

from domains import score, scored_classes, splits
from harness import config, figure, source_of

import wsl
from wsl.data.source import Source
from wsl.outputs.tables import aligned

ORDERS = ("ours", "random")


def write_corrections(source: Source, images: list[int], file: Path) -> Path:
    """As the report saves them."""
    collection, truth, photos = source.collection, source.truth, []
    assert truth is not None
    for image in images:
        photo, own = collection.photos[image], truth[(truth.image == image) & ~truth.ignore]
        pairs = zip(own.label.tolist(), own.box.tolist(), strict=True)
        boxes = [{"class": collection.classes[label], "box": box} for label, box in pairs]
        names = ("name", "digest", "width", "height")
        photos.append({name: getattr(photo, name) for name in names} | {"boxes": boxes})
    content = {"format": "wsl corrections", "format_version": 1, "photos": photos}
    file.write_text(json.dumps(content))
    return file


def offered(run: Path) -> list[int]:
    script = (run / "report/data/photos.js").read_text(encoding="utf-8")
    return json.JSONDecoder().raw_decode(script, script.index("[", script.index('"toFix"')))[0]


def measure(name: str, given: argparse.Namespace) -> dict[tuple[str, int], float]:
    out = given.out / name
    files = splits(given.domains.resolve() / name, out, given.test)
    source, scoring = (source_of(config("train", out, file, "data=coco")) for file in files)
    out.mkdir(parents=True, exist_ok=True)

    def trained(run: str, fixes: Path | None) -> float:
        start, options = time.perf_counter(), {"cache": given.cache, "report": fixes is None}
        wsl.train(files[0], reader="coco", out=out / run, corrected=fixes, **options)
        seconds, names = time.perf_counter() - start, scored_classes(source.collection)
        ap = score(wsl.load(out / run), scoring, names, out / f"{run}.png")["AP50"]
        print(f"{name}, {run}: AP50 {ap:.1f}, after {seconds:.0f} s of training", flush=True)
        return ap

    rows = dict.fromkeys(((order, 0) for order in given.orders), trained("tags", None))
    tagged = source.collection.min_objects().any(dim=1).nonzero()[:, 0].tolist()
    images = {"ours": offered(out / "tags"), "random": random.Random(0).sample(tagged, len(tagged))}
    for count in given.photos:
        for order in given.orders:
            file = write_corrections(source, images[order][:count], out / f"{order}{count}.json")
            rows[order, count] = trained(file.stem, file)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domains", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", help="by default, all")
    parser.add_argument("--photos", type=int, nargs="+", default=[5, 20, 50])
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=ORDERS)
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--cache", type=Path)
    given = parser.parse_args()
    sets = given.sets or sorted(path.parent.name for path in given.domains.glob("*/annotations"))
    tables = [measure(name, given) for name in sets]
    rows = {key: [table[key] for table in tables] for key in sorted(tables[0])}
    lines = [
        [f"{order}, {count}", *(f"{ap:.1f}" for ap in (*row, fmean(row)))]
        for (order, count), row in rows.items()
    ]
    print(aligned(("AP50", *sets, "mean"), lines))
    with figure(given.out / "corrections.png", 1) as (panel,):
        for order in given.orders:
            counts = [0, *given.photos]
            panel.plot(counts, [fmean(rows[order, count]) for count in counts], "o-", label=order)
        panel.set(xlabel="Corrected photos", ylabel="Mean AP50")
        panel.legend()


if __name__ == "__main__":
    main()
