"""Real weights on real photos. The floors lie well below what is measured, and above chance."""

import json

import pytest

import wsl
from wsl.jobs.train import train

CLASSES = ["aeroplane", "bus", "cat", "horse"]


@pytest.fixture(scope="module")
def voc(real_data, tmp_path_factory):
    """The first eight photos of each class are the split `trainval`, and the first four `few`."""
    source, folder = real_data / "voc_sample/VOC2007", tmp_path_factory.mktemp("VOC2007")
    for name in ("JPEGImages", "Annotations"):
        (folder / name).symlink_to((source / name).resolve())
    texts = {file.stem: file.read_text() for file in sorted(source.glob("Annotations/*.xml"))}
    (folder / "ImageSets/Main").mkdir(parents=True)
    for split, count in (("trainval", 8), ("few", 4)):
        stems = {s for c in CLASSES for s in [s for s in texts if f">{c}<" in texts[s]][:count]}
        (folder / f"ImageSets/Main/{split}.txt").write_text("\n".join(sorted(stems)))
    return [
        "data=voc",
        f"data.path={folder}",
        f"data.classes=[{','.join(CLASSES)}]",
        "report=false",
    ]


def test_the_default_recipe_finds_real_objects(configure, voc, tmp_path, caplog):
    short = ["collages.least=8", "detector.rounds=1", "detector.least_steps=60"]
    short += ["objects.rounds=0", "detector.kind=voting", "data.split=few"]
    metrics = train(configure("train", *voc, *short, f"out={tmp_path}"))
    assert metrics["corloc"] >= 0.7 and metrics["map"] >= 0.5
    assert caplog.text.count("Too few photos are with it") == len(CLASSES)


def test_negative_mining_localises_far_above_chance(configure, voc, tmp_path):
    def run(*overrides):
        out = f"out={tmp_path / str(len(overrides))}"
        return train(configure("train", "experiment=negative_mining", *voc, out, *overrides))

    mined, chance = run("features=dinov2", "metric=l2"), run("scorers=[random]")
    assert mined["proposal_recall"] > 0.65
    assert mined["corloc"] > chance["corloc"] + 0.15


def test_webly_with_fc7_runs_from_photos_to_predictions(configure, voc, real_data, tmp_path):
    options = ["experiment=webly", "features=fc7", "proposals.count=20", "refine.steps=100"]
    metrics = train(configure("train", *voc, *options, "data.split=few", f"out={tmp_path}"))
    assert metrics["corloc"] >= 0.3
    content, model = json.loads((tmp_path / "annotations.json").read_text()), wsl.load(tmp_path)
    best = max(content["annotations"], key=lambda item: item["score"])
    name = next(i["file_name"] for i in content["images"] if i["id"] == best["image_id"])
    photo = next((real_data / "voc_sample").rglob(name.rpartition("/")[2]))
    (found,) = model.predict(photo)
    x, y, width, height = best["bbox"]
    assert found["boxes"][0].tolist() == pytest.approx([x, y, x + width, y + height], abs=0.1)
