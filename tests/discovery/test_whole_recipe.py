"""Every stage of the default recipe together, with a segmenter of plain colours in SAM's place."""

import errno
import json
from collections import Counter
from itertools import count

import pytest
import torch
from torch import nn
from torch.nn.functional import avg_pool2d

import wsl
from wsl.data import store
from wsl.data.readers.demo import read_demo
from wsl.detectors.cascade import features
from wsl.discovery import streaming
from wsl.jobs.train import train
from wsl.regions.pooling import box_masks
from wsl.regions.sam import CELLS, MASK_STEPS, Embedding

QUICK = """data.images=10 heat.rounds=1 collages.least=2 detector.rounds=1 detector.least_steps=0
detector.zoom=false cascade.min_size=96 cascade.max_size=96 cascade.object_size=8 cascade.width=24
cascade.max_crops=1 cascade.epochs=1 objects.rounds=1""".split()  # noqa: SIM905
STEPS = CELLS * MASK_STEPS


class Colours(nn.Module):
    def embed(self, pixels):
        fine = avg_pool2d(pixels.float(), pixels.shape[2] // STEPS)
        return Embedding(fine, fine, avg_pool2d(fine, MASK_STEPS))

    def at_boxes(self, embedding, boxes):
        inside = box_masks(boxes[0], STEPS, STEPS).view(1, -1, STEPS, STEPS)
        return 10 * inside - 5, torch.ones(boxes.shape[:2])

    def at_points(self, embedding, points, corners, cells):
        (fine,), side, masks = embedding.fine, cells * MASK_STEPS, []
        places = (MASK_STEPS * torch.cat([points, corners], dim=2)[0]).long().tolist()
        for x, y, left, top in places:
            window = fine[:, top : top + side, left : left + side]
            masks.append(30 - (window - fine[:, y, x, None, None]).abs().sum(dim=0))
        return torch.stack(masks)[None, :, None], torch.ones(1, len(masks), 1)


@pytest.fixture
def fit(configure, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("wsl.regions.objects.Sam", lambda _: Colours())
    monkeypatch.setattr("wsl.regions.appearance.REGIONS", 8)
    monkeypatch.setattr(streaming, "CHUNK", 4)

    def run(name, *more):
        out = tmp_path / name
        places = [f"out={out}", f"cache={out}-cache", "device=cpu"]
        return out, train(configure("train", *more[:1], *tiny, *QUICK, *places, *more[1:]))

    return run


def tags_boxed(out):
    content = json.loads((out / "annotations.json").read_text())
    names = {item["id"]: item["name"] for item in content["categories"]}
    return {(item["image_id"], names[item["category_id"]]) for item in content["annotations"]}


def records(cache):
    """How many each kind of store holds."""
    counts = Counter()
    for shard in cache.glob("*/*.safetensors"):
        with store.safe_open(shard, "numpy") as file:
            photos = {key.partition("/")[0] for key in file.keys()}  # noqa: SIM118
        counts[shard.parent.name.partition("-")[0]] += len(photos)
    return counts


def test_photos_beyond_the_sample_are_boxed_but_not_cached(fit, tmp_path):
    out, metrics = fit("run", "max_photos=6", "data.images=24", "objective=tightness")
    entries = enumerate(read_demo(tmp_path, images=24).entries, 1)
    assert tags_boxed(out) == {(n, name) for n, entry in entries for name, _, _ in entry.objects}
    held = records(tmp_path / "run-cache")
    assert held["tokens"] == held["objects"] == held["appearance"] == 6 and held["crops"] <= 12
    assert -1 <= metrics["tightness"] <= 1


def test_further_rounds_cost_no_backbone_or_are_left_out(fit, tmp_path, monkeypatch):
    passes, forward = [], features.Features.forward
    monkeypatch.setattr(
        features.Features, "forward", lambda own, x: (passes.extend(x), forward(own, x))[1]
    )

    def rounds(name):
        out, _ = fit(name, "report=false", "objects.rounds=3", "detector.kind=voting")
        return len(list(out.glob("checkpoints/redrawing*")))

    assert rounds("stored") == 3 and len(passes) == 10
    monkeypatch.setattr(features, "MAX_STORED", 0)
    assert rounds("unstored") == 1


def test_a_corrected_photo_is_learnt_from_wherever_it_lies(fit, tmp_path):
    entries = read_demo(tmp_path, images=10).entries
    fixed = {
        "images": [{"id": n, "file_name": entry.name} for n, entry in enumerate(entries[6:])],
        "categories": [{"id": 0, "name": "tree"}],
        "annotations": [
            {"image_id": n, "category_id": 0, "bbox": [9, 9, 50, 60]} for n in range(4)
        ],
    }
    (tmp_path / "fixed.json").write_text(json.dumps(fixed))
    out, _ = fit("run", "max_photos=4", f"corrected={tmp_path}/fixed.json")
    boxes = json.loads((out / "annotations.json").read_text())["annotations"]
    late = [(a["image_id"], a["bbox"], a["score"]) for a in boxes if a["image_id"] > 6]
    assert late == [(n, [9, 9, 50, 60], 1) for n in range(7, 11)]


def test_a_disk_that_fills_at_every_write_changes_no_byte(fit, monkeypatch):
    """Each attempt gets one more shard written than the last."""
    whole, _ = fit("whole", "max_photos=6", "report=false")
    write, written = store.write_whole, []

    def write_one(path, content):
        if path.suffix == ".safetensors":
            if written:
                raise OSError(errno.ENOSPC, "No space left on device")
            written.append(path)
        write(path, content)

    monkeypatch.setattr(store, "write_whole", write_one)
    for failures in count():  # noqa: B007
        written.clear()
        try:
            resumed, _ = fit("resumed", "max_photos=6", "report=false")
            break
        except OSError:
            assert written
    assert failures >= 10
    for name in ("annotations.json", "model.pt"):
        assert (resumed / name).read_bytes() == (whole / name).read_bytes()


@pytest.mark.parametrize(("limit", "kind"), [(10, "cascade"), (9, "voting")])
def test_captions_mine_objects_if_all_their_photos_fit(fit, limit, kind):
    options = ["concepts.least_ap=0", "concepts.least_photos=2", f"objects.photos={limit}"]
    out, metrics = fit("run", "experiment=captions", *options)
    model = wsl.load(out)
    assert model.kind == kind and {name for _, name in tags_boxed(out)} == set(model.classes)
    assert all((f"trust/{name}" in metrics) == (kind == "cascade") for name in model.classes)
