"""Each stage's time and peak memory in the default recipe, on generated tokens.

    python benchmarks/scale.py 5011
    python benchmarks/scale.py 50110

Grids are small, 8 x 8 x 64, and the detector has one round of one epoch, so that ten times VOC
takes minutes. That shows how each stage grows, and not what it costs on real tokens. Collages
and crops need pictures and are left out, and so are peaks. Collages and the steps on peaks are
capped; crops grow with the number of small boxes.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import timm
import torch
from harness import config, measured
from safetensors.torch import save_file

from wsl.core.collection import Collection, Photo
from wsl.data.store import Store
from wsl.discovery.method import Tags
from wsl.engine.run import Run
from wsl.jobs.session import make_run
from wsl.outputs.coco import coco_json

CLASSES, SIDE, CHANNELS = 20, 8, 64


class MeasuredRun(Run):
    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        with measured(name):
            yield


def generate(count: int, store: Store) -> Collection:
    """A photo has one or two classes, each as a square of its own kind of token."""
    torch.manual_seed(0)
    looks, labels = torch.randn(CLASSES, CHANNELS), torch.zeros(count, CLASSES, dtype=torch.int8)
    for part in torch.arange(count).split(64):
        records = {}
        for image in part.tolist():
            grid = torch.randn(SIDE, SIDE, CHANNELS)
            for label in torch.randint(CLASSES, (1 + image % 2,)).tolist():
                y, x = torch.randint(SIDE - 2, (2,)).tolist()
                grid[y : y + 3, x : x + 3] += looks[label]
                labels[image, label] = 1
            records[str(image)] = {"tokens": grid.half(), "attention": torch.ones(SIDE, SIDE)}
        store.write(records)
    photos = [Photo(i, str(i), Path(), 100, 100, str(i)) for i in range(count)]
    return Collection(
        "generated", photos, list(map(str, range(CLASSES))), [*range(CLASSES)], labels
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=int)
    count = parser.parse_args().photos
    with tempfile.TemporaryDirectory() as name:
        scratch, weights = Path(name), f"{name}/vit.safetensors"
        save_file(timm.create_model("test_vit").state_dict(), weights)
        backbone = ["backbone.name=test_vit", f"backbone.weights={weights}", f"cache={name}"]
        short = ["collages.most=0", "detector.rounds=1", "detector.epochs=1"]
        short += ["heat.peaks=false", "detector.zoom=false"]
        short += ["objects.photos=0"]
        settings = config("train", scratch / "run", None, "data=table", *backbone, *short)
        run = MeasuredRun(**vars(make_run(settings)))
        store = Store(scratch, "generated", {})
        experiment = Tags(run, generate(count, store), settings.experiment)
        experiment.extraction.stores["tokens"] = store
        found = experiment.annotate()
        with measured("annotations.json"):
            coco_json(found, experiment.collection)


if __name__ == "__main__":
    main()
