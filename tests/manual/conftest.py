"""The demo's scenes under every name that the manual uses, and settings that make runs quick."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy.io import savemat

from wsl.core.boxes import Detections
from wsl.core.plugins import CONF
from wsl.data.readers.demo import read_demo
from wsl.data.source import assemble
from wsl.outputs import exports
from wsl.outputs.coco import coco_json
from wsl.outputs.tables import csv_text


@pytest.fixture(scope="module")
def quick_conf(tmp_path_factory, random_backbone):
    """The commands run as typed, so the defaults are what shrinks."""
    conf = shutil.copytree(CONF, tmp_path_factory.mktemp("quick") / "conf")
    spec = random_backbone()
    (conf / "backbone/dinov2_small.yaml").write_text(
        f"name: {spec.name}\nsize: {spec.size}\nweights: {spec.weights}\n"
    )
    steps, concepts = {"least_steps": 0}, {"least_ap": 0}
    tags = {"heat": {"rounds": 1}, "collages": {"least": 2}, "detector": steps}
    tags["cascade"] = {"min_size": 96, "max_size": 96, "max_crops": 2, "epochs": 1, "width": 24}
    for file, overlay in {
        "common": {"precision": "fp32"},
        "experiment/tags": tags | {"objects": {"photos": 0}},
        "experiment/captions": tags | {"concepts": concepts},
        "experiment/webly": {"mil": steps, "refine": {"steps": 10}, "concepts": concepts},
        "experiment/negative_mining_video": {"people": {"size": 128}},
    }.items():
        with (conf / f"{file}.yaml").open("a", encoding="utf-8") as text:
            yaml.safe_dump(overlay, text)
    for file, old, new in (
        ("data/demo", "images: 60", "images: 12"),
        ("experiment/webly", "features: fc7", "features: dinov2"),
        ("features/words", "words: 2000", "words: 20"),
        ("points/harris", "size: 240", "size: 110"),
        ("sweeper/optuna", "n_trials: 12", "n_trials: 2"),
    ):
        text = (conf / f"{file}.yaml").read_text(encoding="utf-8")
        assert old in text
        (conf / f"{file}.yaml").write_text(text.replace(old, new), encoding="utf-8")
    return conf


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, random_backbone, write_video):
    home = tmp_path_factory.mktemp("manual")
    train, test = (read_demo(home / "photos", split, 12) for split in ("trainval", "test"))
    _tables(home, train.entries, test.entries)
    _data_sets(home, {"trainval": assemble(train), "test": assemble(test)})
    for name, entry in zip(("a.jpg", "b.jpg"), test.entries, strict=False):
        shutil.copy(entry.path, home / name)
    shutil.copy(random_backbone("vit_tiny_patch16_224").weights, home / "vit.safetensors")
    features, bags = np.random.default_rng(0).random((60, 8)), np.arange(60) // 5
    savemat(home / "musk1.mat", {"features": features, "bag_ids": bags, "labels": bags % 2})
    for number, name in enumerate(("gym.mp4", "street.mp4")):
        write_video(home / name, _shaking_dots(number))
    (home / "videos.csv").write_text("video,tags\ngym.mp4,boxing\nstreet.mp4,waving\n")
    (home / "scenes").mkdir()
    (home / "scenes/videos.csv").write_text("video,tags\n../gym.mp4,boxing\n../street.mp4,\n")
    header = "video,tag,x1,y1,x2,y2,start,end\n"
    (home / "scenes/truth.csv").write_text(header + "../gym.mp4,boxing,20,20,60,50,0,2\n")
    return home


def _tables(home, train, test):
    def tags(entry):
        return ";".join(name for name, _, _ in entry.objects)

    for file, column, entries, cell in (
        ("labels.csv", "tags", train, tags),
        ("new.csv", "tags", test, tags),
        ("captions.csv", "caption", train, lambda entry: entry.captions[0]),
    ):
        rows = [(f"photos/{entry.name}", cell(entry)) for entry in entries]
        (home / file).write_text(csv_text(("image", column), rows))
    lines = [f"photos/{entry.name} {tags(entry).replace(';', ' ')}" for entry in train]
    (home / "list.txt").write_text("\n".join(lines))
    boxes = [np.array([[0, 0, 200, 150], [100, 100, 400, 300]])] * len(train)
    ids, logits = [Path(entry.name).stem for entry in train], [np.arange(2.0)] * len(train)
    content = {"ids": ids, "boxes": boxes, "objectness_logits": logits}
    (home / "trainval.pkl").write_bytes(pickle.dumps(content))


def _data_sets(home, sources):
    files = {}
    for split, source in sources.items():
        truth, collection = source.truth, source.collection
        drawn = Detections(truth.image, truth.label, truth.box, truth.box.new_ones(len(truth)))
        (part := home / f"voc_{split}").mkdir()
        exports.voc(part, drawn, collection)
        (part / "ImageSets/Main/trainval.txt").rename(part / f"ImageSets/Main/{split}.txt")
        shutil.copytree(part, home / "VOC2007", dirs_exist_ok=True)
        files[split] = coco_json(drawn, collection)
    (home / "detections.json").write_text(files["test"])
    fixed = json.loads(files["trainval"])
    fixed["annotations"][0]["bbox"][2] -= 10
    for name in ("fixed.json", "corrections.json"):
        (home / name).write_text(json.dumps(fixed))
    shutil.copytree(home / "photos", home / "coco/val2017")
    (home / "coco/annotations").mkdir()
    instances = files["trainval"].replace('"tree"', '"person"')
    (home / "coco/annotations/instances_val2017.json").write_text(instances)


def _shaking_dots(axis):
    video = np.full((30, 96, 128), 200, np.uint8)
    for time, frame in enumerate(video):
        for corner in np.array([(30, 20), (40, 32), (30, 44), (20, 32)]):
            corner[axis] += round(3 * np.sin(time * np.pi / 4))
            frame[corner[0] : corner[0] + 6, corner[1] : corner[1] + 6] = 30
    return video
