"""A cache key must change when the code behind it does.

`revisions.json` holds each stage's revision, and a signature of what it stores for fixed inputs.
With `WSL_RECORD_REVISIONS=1` the test records them again, once it agrees with the revisions.
"""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from wsl.core.collection import Clip
from wsl.data.images import describe_image
from wsl.jobs.train import train
from wsl.regions.backbone import BackboneSpec, SavedWeights
from wsl.regions.cuboids import Cuboids
from wsl.regions.deep import Fc7, PooledFeatures
from wsl.regions.encoder import encode
from wsl.regions.objectness import Objectness
from wsl.regions.people import People
from wsl.regions.proposals import SegmentProposals
from wsl.regions.stip import Stip
from wsl.regions.tokens import Tokens
from wsl.regions.words import BagOfWords

RECORD = Path(__file__).with_name("revisions.json")
TOLERANCE = 4e-3  # of a tensor's typical value; covers other CPUs' rounding
CAPTIONS = [
    "concepts.least_photos=2",
    "concepts.least_ap=0.01",
    "mil.least_steps=0",
    "mil.rounds=1",
]
RUNS = {
    "tags": ["heat.rounds=1", "collages.least=4", "detector.rounds=1", "detector.least_steps=0",
             "detector.epochs=1", "detector.learning_rate=0", "detector.unfreeze=1",
             "detector.kind=cascade", "cascade.min_size=96", "cascade.max_size=96",
             "cascade.max_crops=1", "cascade.epochs=1", "cascade.width=24",
             "objects.photos=0", "cascade.object_size=32", "cascade.depth=0.75"],
    "webly": ["experiment=webly", "features=dinov2", "proposals.count=8",
              "refine.enabled=false", *CAPTIONS],
}  # fmt: skip


def signature(folder):
    """For each name in a store: its size, its typical value, and a mean that depends on order."""
    tensors = {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}
    result = {}
    for name in sorted({key.split("/")[1] for key in tensors}):
        parts = [
            value.flatten().double() for key, value in tensors.items() if key.endswith(f"/{name}")
        ]
        values = torch.cat(parts)
        ordered = torch.cat([part * torch.arange(len(part)).cos() for part in parts])
        numbers = (values.square().mean().sqrt(), ordered.sum() / max(len(values), 1) ** 0.5)
        result[name] = [len(values), *(float(f"{number.nan_to_num():.5g}") for number in numbers)]
    return result


def alike(ours, recorded):
    return ours.keys() == recorded.keys() and all(
        ours[name][0] == size
        and abs(ours[name][1] - typical) <= TOLERANCE * typical
        and abs(ours[name][2] - ordered) <= TOLERANCE * typical
        for name, (size, typical, ordered) in recorded.items()
    )


def check(run, cache):
    """Stages are taken in the order in which they ran, since a changed one changes those after."""
    record, stages, raised = json.loads(RECORD.read_text()), {}, False
    for file in sorted(cache.glob("*/settings.json"), key=lambda file: file.stat().st_mtime_ns):
        settings = json.loads(file.read_text())
        kind, revision = settings["kind"], settings["revision"]
        stages[kind] = {"revision": revision, "signature": signature(file.parent)}
        before = record.get(run, {}).get(kind, {})
        raised |= revision != before.get("revision")
        assert raised or alike(stages[kind]["signature"], before["signature"]), (
            f"The stage {kind} stores something else, under the same key. Raise its revision."
        )
    if os.environ.get("WSL_RECORD_REVISIONS"):
        text = json.dumps(record | {run: stages}, indent=1)
        RECORD.write_text(re.sub(r"\[[^]]*]", lambda row: "".join(row[0].split()), text) + "\n")
    else:
        assert not raised and stages.keys() == record[run].keys(), (
            "Run with WSL_RECORD_REVISIONS=1."
        )


@pytest.fixture
def fill(configure, fixed_weights, blocks_image, tmp_path):
    def run(*overrides):
        state = timm.create_model("test_vit").state_dict()
        save_file(
            fixed_weights({k: v.shape for k, v in state.items()}), tmp_path / "vit.safetensors"
        )
        rows = ["image,tags,caption"]
        for n in range(12):
            blocks_image(n).save(tmp_path / f"{n}.png")
            rows.append(f"{n}.png,{['dog', 'cat'][n % 2]},{['a dog', 'a cat'][n % 2]}")
        (tmp_path / "labels.csv").write_text("\n".join(rows))
        backbone = [
            "backbone.name=test_vit",
            "backbone.size=192",
            f"backbone.weights={tmp_path}/vit.safetensors",
        ]
        data = ["data=table", f"data.path={tmp_path}/labels.csv", "report=false"]
        where = [f"out={tmp_path}/run", f"cache={tmp_path}/cache", "device=cpu", "precision=fp32"]
        train(configure("train", *backbone, *data, *where, *overrides))
        return tmp_path / "cache"

    return run


@pytest.mark.parametrize("run", RUNS)
def test_a_stage_that_changes_raises_its_revision(fill, run):
    check(run, fill(*RUNS[run]))


@pytest.mark.parametrize(
    ("constant", "kind"), [("heat.TEMPERATURE", "heat"), ("examples.HALO", "blobs")]
)
def test_the_check_notices_a_changed_constant(fill, monkeypatch, constant, kind):
    monkeypatch.delenv("WSL_RECORD_REVISIONS", raising=False)
    monkeypatch.setattr(f"wsl.discovery.{constant}", 0.1)
    with pytest.raises(AssertionError, match=f"The stage {kind} stores something else"):
        check("tags", fill(*RUNS["tags"]))


def test_the_stages_outside_those_runs(tmp_path, blocks_image, fixed_weights, monkeypatch):
    """The codebook and the frames are given, since k-means and codecs differ between machines."""

    def spec(name):
        with torch.device("meta"):
            state = timm.create_model(name, num_classes=0).state_dict()
        weights = fixed_weights({key: value.shape for key, value in state.items()})
        return BackboneSpec(name, 96, saved=SavedWeights(weights, name))

    def run(photo, **extractors):
        stores = {}
        for stage, extractor in extractors.items():
            stores[stage] = encode(extractor, [photo], tmp_path, torch.device("cpu"), stores)

    blocks_image(0).save(tmp_path / "a.png")
    words = BagOfWords(8)
    words.described = words.descriptor_settings({})
    words.codebook = fixed_weights({"codebook": (8, 128)})["codebook"].abs()
    run(
        describe_image("a", tmp_path / "a.png"),
        tokens=Tokens(spec("test_vit"), torch.float32),
        proposals=SegmentProposals(5),
        words=words,
        pooled=PooledFeatures(spec("test_convnext"), torch.float32),
        fc7=Fc7(spec("vgg11"), torch.float32),
    )
    check("regions", tmp_path)

    photo, tmp_path = describe_image("a", tmp_path / "a.png"), tmp_path / "objectness"
    run(photo, proposals=Objectness(3))
    check("objectness", tmp_path)

    still = np.asarray(blocks_image(1).convert("L"))
    frames = [np.roll(still, round(4 * np.sin(t)), 1) for t in range(45)]
    monkeypatch.setattr("wsl.regions.stip.frames", lambda *_: iter(frames))
    tmp_path = tmp_path / "video"
    clip = Clip(0, "a", tmp_path, 160, 120, "a", 0.0, 3.0)
    run(clip, points=Stip(), people=People(rate=0), proposals=Cuboids())
    check("video", tmp_path)
