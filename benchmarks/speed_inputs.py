"""The inputs of `speed.py`, made from VOC's files."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from PIL import Image

from wsl.core.boxes import Detections
from wsl.data.readers.video import read_video
from wsl.data.source import Listing, Source, assemble
from wsl.detectors.cascade.features import Features
from wsl.detectors.cascade.head import Head
from wsl.detectors.cascade.layout import TILE_SIZE, Layout
from wsl.detectors.cascade.model import CascadeModel
from wsl.detectors.cascade.network import Cascade, Output
from wsl.detectors.saved import FILE, THRESHOLD
from wsl.discovery.settings import TagsSettings
from wsl.outputs.coco import coco_content, coco_json
from wsl.outputs.tables import csv_text
from wsl.regions.backbone import BackboneSpec, SavedWeights, TokenBackbone

# Bags, regions in each, negatives, dimensions.
SEARCHES = ((8, 50, 2000, 256), (50, 100, 30_000, 1000))
SIDE = 378  # the whole number of patches that is nearest to RF-DETR Nano's 384
CLASSES = 20


def voc_files(voc: Path, split: str) -> list[Path]:
    stems = (voc / "ImageSets/Main" / f"{split}.txt").read_text().split()
    return [voc / "JPEGImages" / f"{stem}.jpg" for stem in stems]


def voc_subset(voc: Path, folder: Path, split: str, count: int) -> Path:
    stems = [file.stem for file in voc_files(voc, split)[-count:]]
    (folder / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
    (folder / "ImageSets/Main" / f"{split}.txt").write_text("\n".join(stems))
    for name in ("JPEGImages", "Annotations"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(voc / name)
    return folder


def files(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.jpg"))


def _place(folder: Path, number: int) -> Path:
    """Half of the photos get a tag, so that a recipe can run on them."""
    path = folder / ("thing", "none")[number % 2] / f"{number}.jpg"
    path.parent.mkdir(exist_ok=True)
    return path


def photos(voc: Path, folder: Path, count: int) -> Path:
    for number, file in enumerate(voc_files(voc, "test")[-count:]):
        shutil.copy(file, _place(folder, number))
    return folder


def _mosaic(tiles: list[Path], across: int) -> Image.Image:
    mosaic = Image.new("RGB", (500 * across, 375 * across))
    for (x, y), file in zip(np.ndindex(across, across), tiles, strict=False):
        with Image.open(file) as tile:
            mosaic.paste(tile.resize((500, 375)), (500 * x, 375 * y))
    return mosaic


def mosaics(voc: Path, folder: Path, count: int, across: int = 8) -> None:
    """By default 4,000 x 3,000 pixels and about 4 MB each, like a phone's photos."""
    for number in range(count):
        tiles = voc_files(voc, "test")[number * across**2 :]
        _mosaic(tiles, across).save(_place(folder, number), quality=90)


def pan(voc: Path, folder: Path, count: int) -> None:
    """`clip.mp4`, of so many frames in 1080p, in which the camera moves over a mosaic."""
    scene = _mosaic(voc_files(voc, "test"), 5)
    with av.open(str(folder / "clip.mp4"), "w") as container:
        stream = container.add_stream("h264", 24, {"preset": "veryfast"}, width=1920, height=1080)
        for shift in range(0, 4 * count, 4):
            frame = av.VideoFrame.from_image(scene.crop((shift, shift, 1920 + shift, 1080 + shift)))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def table(folder: Path, count: int) -> None:
    """`labels.csv`, with up to three of 50 tags a row. The photos are 8 px wide, so that the time
    is not the decoder's."""
    chance, rows = np.random.default_rng(0), []
    for number in range(count):
        name = f"images/{number // 1000}/{number}.jpg"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(chance.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(folder / name)
        rows.append((name, ";".join(f"kind{k}" for k in chance.choice(50, number % 4, False))))
    (folder / "labels.csv").write_text(csv_text(("image", "tags"), rows))


def untrained_detector(folder: Path, tiled: bool) -> None:
    """The default recipe's `model.pt`. Its shapes are fixed, so a trained one is as fast."""
    settings = TagsSettings()
    spec = BackboneSpec(settings.backbone.name, settings.backbone.size)
    saved = SavedWeights(TokenBackbone(spec, torch.float32).model.state_dict(), None)
    features = Features(replace(spec, saved=saved), torch.float32, settings.cascade.depth)
    torch.manual_seed(0)
    network = Cascade(features.channels, CLASSES, settings.cascade.width)
    layout = Layout((TILE_SIZE, TILE_SIZE), TILE_SIZE) if tiled else Layout((SIDE, SIDE))
    # Scores start at 0.01, where no box is kept. From here, some are.
    for layer in network.modules():
        if isinstance(layer, Output):
            torch.nn.init.constant_(layer.classify.bias, -4)
    model = CascadeModel(
        features, [Head(list(map(str, range(CLASSES))), network, THRESHOLD)], layout
    )
    (folder / FILE).write_bytes(model.to_bytes())


def histograms(bags: int, regions: int, negatives: int, width: int) -> tuple[Any, Any]:
    """Root-normalised word counts of regions of varied sizes, drawn from 50 topics."""
    chance, count = np.random.default_rng(0), bags * regions + negatives
    topics = chance.dirichlet(np.full(width, 0.1), 50)
    rates = chance.dirichlet(np.full(50, 0.1), count) @ topics
    counts = chance.poisson(rates * chance.uniform(50, 2000, (count, 1)))
    values = (counts / np.sqrt(counts.sum(axis=1, keepdims=True))).astype(np.float32)
    return values[negatives:].reshape(bags, regions, width), values[:negatives]


def guesses(source: Source, each: int = 10) -> Detections:
    """So many boxes around each true one. A third are of its class, and the rest of any."""
    assert source.truth is not None
    torch.manual_seed(0)
    true = source.truth[torch.arange(len(source.truth)).repeat(each)]
    sides = (true.box[:, 2:] - true.box[:, :2]).repeat(1, 2)
    box = true.box + sides * (torch.rand_like(sides) - 0.5) / 2
    others = torch.randint_like(true.label, len(source.collection.classes))
    label = true.label.where(torch.rand(len(true)) < 1 / 3, others)
    return Detections(true.image, label, box, torch.rand(len(true)))


def for_scoring(source: Source, folder: Path) -> tuple[Path, Path, Path]:
    """Detections as a COCO file, and for pycocotools the true boxes and those detections' list."""
    truth, collection = source.truth, source.collection
    assert truth is not None
    found = coco_json(guesses(source), collection)
    true = coco_content(
        Detections(truth.image, truth.label, truth.box, truth.ignore * 1), collection
    )
    for item in true["annotations"]:
        item["iscrowd"] = item.pop("score")
    paths = folder / "found.json", folder / "truth.json", folder / "results.json"
    texts = found, json.dumps(true), json.dumps(json.loads(found)["annotations"])
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


def clips(videos: Path, folder: Path, count: int) -> tuple[Path, float]:
    """A table of some clips, half of them tagged, and their length in seconds."""
    listing = Listing("clips", read_video(videos).entries[-count:])
    chosen: list[Any] = assemble(listing).collection.photos
    rows = [(c.path, "thing" * (n % 2), c.start, c.end) for n, c in enumerate(chosen)]
    (folder / "clips.csv").write_text(csv_text(("video", "tags", "start", "end"), rows))
    return folder / "clips.csv", sum(clip.end - clip.start for clip in chosen)
