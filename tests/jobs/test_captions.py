import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import wsl
from wsl.data.readers.demo import read_demo
from wsl.discovery import relabel
from wsl.discovery.scenery import place_concepts
from wsl.jobs.evaluate import evaluate
from wsl.jobs.train import train

QUICK = {
    "captions": [
        "objects.photos=0",
        "heat.rounds=1",
        "collages.least=2",
        "detector.least_steps=4",
        "detector.rounds=1",
    ],
    "webly": ["features=dinov2", "mil.least_steps=16", "mil.rounds=2", "refine.steps=20"],
}


def caption(entry):
    names = [name.replace("house", "cottage") for name, _, _ in entry.objects]
    return " and ".join([f"a {name}" for name in names] + ["the sky"]) + " with no cars"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    entries = read_demo(folder, images=16).entries
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *((e.name, caption(e)) for e in entries)])
    (folder / "synonyms.yaml").write_text("house: [cottage]")
    return folder, entries


@pytest.fixture(scope="module")
def fit(configure, tiny, corpus):
    def run(experiment, out, *overrides):
        data = ["data=table", f"data.path={corpus[0] / 'captions.csv'}", "concepts.least_ap=0"]
        options = [f"experiment={experiment}", *tiny, *data, *QUICK[experiment], *overrides]
        train(configure("train", *options, f"out={out}"))
        return json.loads((out / "annotations.json").read_text())

    return run


def counted(content):
    names = {item["id"]: item["name"] for item in content["categories"]}
    return sorted((item["image_id"], names[item["category_id"]]) for item in content["annotations"])


@pytest.mark.parametrize("experiment", QUICK)
def test_counts_decide_the_boxes_and_the_model_transfers(
    fit, corpus, configure, tmp_path, experiment, monkeypatch
):
    monkeypatch.setattr(relabel, "FURTHER_INSTANCE", 1.0)
    folder, entries = corpus
    named = [
        (i, o[0].replace("house", "cottage")) for i, e in enumerate(entries, 1) for o in e.objects
    ]
    assert len(set(named)) < len(named)
    unparted = ["detector.zoom=false", "backbone.size=256"] if experiment == "captions" else []
    assert counted(fit(experiment, tmp_path / "run", *unparted)) == sorted(named)
    assert "cottage" in (tmp_path / "run/report/index.html").read_text()

    def matches(out, *overrides):
        data = ["data.images=8", "data.split=test", "precision=fp32", f"run={tmp_path / 'run'}"]
        evaluate(configure("eval", *data, f"out={tmp_path / out}", *overrides))
        return json.loads((tmp_path / out / "matches.json").read_text())

    assert matches("plain")["matches"].keys() == {"balloon", "tree"}
    assert matches("named", f"synonyms={folder / 'synonyms.yaml'}")["matches"]["house"] == [
        "cottage"
    ]
    best = matches("best", "match=best")
    assert best["chosen_with_true_boxes_of"] == "trainval" and len(best["matches"]) == 3
    with pytest.raises(wsl.WslError, match="scored on another split"):
        matches("same", "match=best", "select_on=test")

    torch.load(tmp_path / "run/model.pt", weights_only=True)
    path = entries[0].path
    (found,) = wsl.load(tmp_path / "run").predict(path, threshold=0)
    assert len(found["boxes"]) and (found["boxes"] <= torch.tensor([400, 300] * 2)).all()


@pytest.mark.parametrize(
    ("overrides", "boxed"),
    [
        ([], {"balloon", "cottage"}),
        (["concepts.keep_scenery=true"], {"balloon", "cottage", "tree"}),
        (["data.classes=[tree,balloon]", "concepts.least_ap=1"], {"balloon", "tree"}),
    ],
)
def test_scenery_gets_no_boxes_unless_it_is_asked_for(fit, tmp_path, monkeypatch, overrides, boxed):
    def trees(collection, *arguments):
        scenery = torch.tensor([name == "tree" for name in collection.classes])
        return replace(place_concepts(collection, *arguments), scenery=scenery)

    monkeypatch.setattr("wsl.discovery.captions.place_concepts", trees)
    found = fit("captions", tmp_path, "detector.rounds=0", "heat.peaks=false", *overrides)
    assert {name for _, name in counted(found)} == boxed
    rows = json.loads((tmp_path / "concepts.json").read_text())["concepts"]
    assert {row["name"] for row in rows if row["kept"] and not row["reason"]} == boxed
    report = (tmp_path / "report/index.html").read_text()
    assert ("Scenery: " in report) == ("tree" not in boxed)


def test_webly_stages_switch_off(fit, tmp_path):
    off = ["patches.enabled=false", "refine.enabled=false", "mil.counts=false", "mil.sampled=true"]
    found = counted(fit("webly", tmp_path, *off, "data.exclude=[tree]"))
    assert len(set(found)) == len(found) and {name for _, name in found} == {"balloon", "cottage"}
    assert (tmp_path / "clusters.txt").read_text() == ""


def test_example_folders_prune_concepts(fit, corpus, tmp_path, noise_image):
    for seed in range(40):
        noise_image(f"examples/{'Tree' if seed < 10 else 'other'}/{seed}.png", seed)
    (tmp_path / "examples/balloon").mkdir()
    for entry in corpus[1][:10]:
        shutil.copy(entry.path, tmp_path / "examples/balloon")
    options = [
        "concepts.examples=folder",
        f"concepts.folder={tmp_path}/examples",
        "concepts.least_ap=0.5",
    ]
    fit("webly", tmp_path / "run", *options)
    rows = json.loads((tmp_path / "run/concepts.json").read_text())["concepts"]
    assert [(row["name"], row["kept"]) for row in rows] == [
        ("balloon", True),
        ("cottage", True),
        ("tree", False),
    ]
    assert rows[1]["ap"] is None


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["", " ", ""], "every caption is empty"),
        (["wow!", "so nice", ""], "no caption has a noun"),
        (["a dog", "a cat", "a cow"], "no concept is named for 3 photos"),
        (["a dog"] * 3, "there are none for: dog"),
        (["dog " * 3000] * 3, "train_0000.jpg: A caption of 11999 characters"),
    ],
)
def test_corpora_that_teach_nothing(fit, corpus, tmp_path, texts, message):
    rows = [f"{entry.path},{text}" for entry, text in zip(corpus[1], texts, strict=False)]
    (tmp_path / "c.csv").write_text("\n".join(["image,caption", *rows]))
    with pytest.raises(wsl.WslError, match=message):
        fit("captions", tmp_path / "run", f"data.path={tmp_path / 'c.csv'}")


def test_ready_made_bags_give_their_key_instances(configure, tmp_path):
    chance = np.random.default_rng(0)
    features, key = chance.normal(size=(60, 8, 20)), chance.integers(0, 8, 30)
    features[np.arange(30), key, :5] += 3
    features = np.concatenate([features, np.full((60, 8, 30), 0.1)], axis=2)  # most are constant
    labels = (np.arange(60) < 30).astype(int)
    np.savez(
        tmp_path / "b.npz",
        features=features.reshape(-1, 50),
        bag_ids=np.arange(480) // 8,
        labels=labels,
    )
    data = [
        "experiment=webly",
        "data=bags",
        f"data.path={tmp_path / 'b.npz'}",
        f"out={tmp_path}/run",
    ]
    train(configure("train", *data, "mil.least_steps=60", "refine.steps=100"))
    with (tmp_path / "run/instances.csv").open() as file:
        assert [int(row["instance"]) for row in csv.DictReader(file)] == key.tolist()
    model = wsl.load(tmp_path / "run")
    assert np.mean([model.score(bag).max() > 0.5 for bag in features] == labels) > 0.9
    with pytest.raises(wsl.WslError, match="cannot read images"):
        model.predict(np.zeros((32, 32, 3), np.uint8))
