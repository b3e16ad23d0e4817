"""VOC07 test mAP from a plain table of trainval's tags, as a mean of seeds.

    python benchmarks/voc.py VOC2007 runs/voc --seeds 0 1 2
    python benchmarks/voc.py VOC2007 runs/boxes --boxes --detector '{depth: 1}'

The table is a user's: it does not say which objects are difficult. Further arguments go to
`train.py`. `--boxes` trains the detector on the true boxes instead, which is an upper bound.
"""

import argparse
from pathlib import Path
from statistics import fmean

import yaml
from domains import from_boxes
from harness import config, source_of, write_tags

import wsl
from wsl.jobs.train import train
from wsl.outputs.tables import aligned

COLUMNS = {"mAP": "map", "COCO AP": "coco/ap", "precision": "precision", "recall": "recall"}


def measure(given: argparse.Namespace, seed: int, overrides: list[str]) -> list[float]:
    out, common = given.out / str(seed), [f"seed={seed}", "report=false", *overrides]
    job = config("train", out, given.voc, "data=voc", *common)
    source = source_of(job)
    images = list(range(len(source.collection.photos)))
    if given.boxes:
        from_boxes(source, images, job, given.detector)
    else:
        truth = source.truth
        assert truth is not None
        tags = {
            i: truth.label[rows].tolist() for i, rows in enumerate(truth.rows_by_image(len(images)))
        }
        table = write_tags(source.collection, tags, out.with_suffix(".csv"))
        train(config("train", out, table, "data=table", *common))
    options = {"out": out / "test", "cache": job.cache, "device": job.device, "report": False}
    scores = wsl.evaluate(out, given.voc, reader="voc", split="test", **options)
    return [100 * scores[key] for key in COLUMNS.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--boxes", action="store_true")
    parser.add_argument("--detector", type=yaml.safe_load, default={}, help="for --boxes")
    given, overrides = parser.parse_known_args()
    rows = {str(seed): measure(given, seed, overrides) for seed in given.seeds}
    rows["mean"] = list(map(fmean, zip(*rows.values(), strict=True)))
    lines = [[name, *(f"{value:.1f}" for value in row)] for name, row in rows.items()]
    print(aligned(("seed", *COLUMNS), lines))


if __name__ == "__main__":
    main()
