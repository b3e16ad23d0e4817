"""What a GPU does, on the CPU: batches that mix photos, loaded by workers."""

import json
import os
import sys
from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode

import wsl
from wsl.core.collection import Photo
from wsl.core.views import View
from wsl.data.datamodule import Batches
from wsl.data.readers.demo import read_demo
from wsl.data.source import assemble
from wsl.data.views import as_photo, decode_photo, render
from wsl.discovery.training import Detector
from wsl.engine import batches
from wsl.engine.batches import CPU, Plan, map_batches, map_views
from wsl.jobs.train import train

WORKERS = 2 if sys.platform == "linux" else 0
SYNCS = {"item", "tolist", "cpu", "numpy", "nonzero", "equal", "__bool__", "__int__", "__float__"}
RECIPES = {
    "tags": [
        "heat.rounds=1",
        "collages.least=4",
        "detector.least_steps=4",
        "detector.rounds=1",
        "objects.photos=0",
    ],
    "unfrozen": [
        "heat.rounds=0",
        "detector.least_steps=4",
        "objects.photos=0",
        "detector.rounds=1",
        "detector.unfreeze=1",
        "collages.least=4",
    ],
    "cascade": [
        *("heat.rounds=0", "collages.most=0", "detector.least_steps=4", "detector.rounds=1"),
        *("detector.kind=cascade", "cascade.min_size=96", "cascade.max_size=96"),
        *("cascade.max_crops=2", "cascade.epochs=1", "cascade.width=24", "objects.photos=0"),
    ],
    "mining": ["experiment=negative_mining", "features=dinov2"],
}


def use_plan(monkeypatch, *plan):
    monkeypatch.setattr(batches, "plan", lambda device: Plan(*plan))


@pytest.mark.parametrize("plan", [(3, 0, True), (3, 0), (3, WORKERS)])
def test_every_view_comes_back_to_its_item(monkeypatch, plan):
    use_plan(monkeypatch, *plan)
    sizes = []

    def load(n):
        return [
            {"x": torch.full((1 + (n + v) % 2,), n + v), "pid": os.getpid()} for v in range(n % 5)
        ]

    def step(batch):
        sizes.append(len(batch["x"]))
        return {"twice": 2 * batch["x"]}

    outputs = map_views(load, step, range(12), CPU, shape=lambda n: -n)
    assert [[row["twice"].tolist() for row in rows] for rows in outputs] == [
        [(2 * view["x"]).tolist() for view in load(n)] for n in range(12)
    ]
    assert 1 < max(sizes) <= 3 and (outputs[1][0]["pid"] != os.getpid()) == bool(plan[1])


def test_a_workers_error_reaches_the_user_as_it_was(monkeypatch):
    use_plan(monkeypatch, 2, WORKERS)

    def load(n):
        raise wsl.WslError("a.jpg: no good")

    with pytest.raises(wsl.WslError, match="^a.jpg: no good$"):
        map_batches(load, dict, range(3), CPU)


def test_a_view_shows_its_window_and_knows_the_way_back():
    pixels = torch.zeros(3, 300, 400, dtype=torch.uint8)
    pixels[:, 120:150, 260:300] = 255
    photo = as_photo(pixels, 0)
    assert isinstance(photo, Photo)
    for view in (View.whole(photo, (80, 90)), View(photo, (200, 100, 400, 200), (100, 100))):
        for image in (decode_photo(photo), decode_photo(photo).reduce(2)):
            y, x = (render(view, image)[0] > 127).nonzero().T
            box = torch.tensor([x.min(), y.min(), x.max() + 1, y.max() + 1]) / torch.tensor(
                view.size * 2
            )
            assert view.to_photo(box).round().tolist() == [260, 120, 300, 150]
            torch.testing.assert_close(view.from_photo(view.to_photo(box)), box)


class Calls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.counts[getattr(func, "__name__", "")] += 1
        return func(*args, **(kwargs or {}))


def calls(step, batch, copies):
    """A tensor that is made without naming its device lands on `meta`, and fails."""
    grown = {
        name: value.repeat_interleave(copies, 0) if torch.is_tensor(value) else value * copies
        for name, value in batch.items()
    }
    with torch.random.fork_rng([]), torch.device("meta"), Calls() as mode:
        step(grown)
    return mode.counts


@pytest.fixture
def run(configure, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("wsl.discovery.zoom.SMALL", 100)  # every box gets its second look

    def run(name, recipe):
        where = [f"out={tmp_path / name}", f"cache={tmp_path / name}-cache", "report=false"]
        train(configure("train", *tiny, "device=cpu", "data.images=10", *where, *RECIPES[recipe]))
        return tmp_path / name

    return run


@pytest.mark.parametrize("recipe", ["tags", "unfrozen", "mining"])
def test_batches_give_the_boxes_of_single_photos(run, monkeypatch, tmp_path, recipe):
    alone = run("alone", recipe)
    use_plan(monkeypatch, 4, WORKERS)
    batched = run("batched", recipe)
    first, second = (
        torch.tensor([[a["image_id"], *a["bbox"]] for a in json.loads(text)["annotations"]])
        for text in ((out / "annotations.json").read_text() for out in (alone, batched))
    )
    same = torch.cdist(first, second, p=torch.inf).amin(dim=1) < 0.5
    assert same.float().mean() > 0.9 and abs(len(first) - len(second)) <= len(first) / 10


@pytest.mark.parametrize("recipe", RECIPES)
def test_calls_and_synchronisations_do_not_grow_with_a_batch(run, monkeypatch, tmp_path, recipe):
    use_plan(monkeypatch, 4)
    checked, original_run, losses = set(), batches._run, Detector.losses

    def check(step, batch):
        name = getattr(step, "__qualname__", type(step).__name__)
        if name not in checked:
            checked.add(name)
            calls(step, batch, 1)  # fills caches
            few, many = calls(step, batch, 1), calls(step, batch, 5)
            assert few == many, name
            waits = {sync: many[sync] for sync in SYNCS if many[sync]}
            assert sum(waits.values()) <= 12, (name, waits)

    def checking_run(step, device, to, gathered):
        with torch.no_grad():
            check(step, gathered[1][0][1])
        return original_run(step, device, to, gathered)

    def checking_losses(self, batch):
        check(losses.__get__(self), batch)
        return losses(self, batch)

    monkeypatch.setattr(batches, "_run", checking_run)
    monkeypatch.setattr(Detector, "losses", checking_losses)
    out = run("run", recipe)
    expected = {"Tokens.step", "PooledFeatures.step"}
    if recipe != "mining":
        model = wsl.load(out, "cpu", "fp32")  # bfloat16 has a softmax that only a CPU uses
        model.predict(assemble(read_demo(tmp_path, images=8)).collection.photos)
        expected = {"Tokens", "HeatMapper", "Collages", "Detector", "Relabeller", "VotingModel"}
        if recipe == "cascade":  # its prediction's step is a partial
            expected = {"Training", "partial"}
        assert "Detector.losses" in checked
    assert expected <= checked | {name.partition(".")[0] for name in checked}


def test_a_training_step_opens_no_file(run, monkeypatch):
    step, batches_seen = Detector.training_step, []

    def without_files(self, batch):
        batches_seen.append(batch)
        with monkeypatch.context() as patch:
            patch.setattr("wsl.data.store.safe_open", pytest.fail)
            return step(self, batch)

    monkeypatch.setattr(Detector, "training_step", without_files)
    run("run", "tags")
    assert all(isinstance(value, torch.Tensor | int | float) for value in batches_seen[0].values())


def test_each_epoch_has_another_variant_of_every_item():
    batches = Batches([(item, variant) for item in range(7) for variant in range(3)], 2, variants=3)
    loader = batches.train_dataloader()
    assert len(batches) == len(loader) == 4
    for epoch in range(3):
        loader.sampler.set_epoch(epoch)
        served = [one for batch in loader for one in batch]
        assert sorted(served) == [(item, epoch) for item in range(7)] != served
