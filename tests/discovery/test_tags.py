import contextlib
import errno
import json
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import wsl
from wsl.data.readers.demo import read_demo
from wsl.discovery import training
from wsl.discovery.relabel import Relabeller
from wsl.discovery.training import Detector
from wsl.jobs import train as train_module
from wsl.jobs.train import train

QUICK = [
    "data.images=12",
    "heat.rounds=1",
    "collages.least=4",
    "detector.least_steps=6",
    "objects.photos=0",
    "detector.batch_size=8",
]


@pytest.fixture(scope="module")
def fit(configure, tiny):
    def run(out, *overrides):
        train(configure("train", *tiny, *QUICK, f"out={out}", *overrides))
        return json.loads((out / "annotations.json").read_text())

    return run


@pytest.fixture(scope="module")
def finished(fit, tmp_path_factory):
    out = tmp_path_factory.mktemp("tags")
    return out, fit(out)


def test_a_run_boxes_every_tag_and_keeps_its_logs(finished, tmp_path):
    out, content = finished
    names = {item["id"]: item["name"] for item in content["categories"]}
    found = {(item["image_id"], names[item["category_id"]]) for item in content["annotations"]}
    entries = enumerate(read_demo(tmp_path, images=12).entries, 1)
    assert found == {(number, name) for number, entry in entries for name, _, _ in entry.objects}
    assert all(0 <= item["score"] <= 1 and item["area"] > 0 for item in content["annotations"])
    assert "loss/box" in (out / "logs/round2/version_0/metrics.csv").read_text()
    assert list((out / "logs/round2/version_0").glob("events.out.tfevents.*"))


def test_a_rerun_detects_nothing_again_unless_the_detector_changed(
    fit, finished, tmp_path, monkeypatch
):
    seen, relabel = [], Relabeller.__call__
    monkeypatch.setattr(
        Relabeller, "__call__", lambda self, pairs: seen.extend(pairs) or relabel(self, pairs)
    )
    assert fit(tmp_path / "same") == finished[1] and not seen
    assert fit(tmp_path / "other", "detector.learning_rate=0.0123") != finished[1]
    assert len(seen) == 2 * 12
    assert fit(tmp_path / "plain", "detector.zoom=false") != finished[1]


@pytest.mark.parametrize("stop_at", [2, 7, 13])
def test_an_interrupted_run_resumes_to_the_same_result(
    fit, finished, tmp_path, monkeypatch, stop_at
):
    steps, step = [], Detector.training_step

    def counted(self, batch):
        steps.append(self.global_step)
        if len(steps) == stop_at:
            raise RuntimeError("interrupted")
        return step(self, batch)

    monkeypatch.setattr(Detector, "training_step", counted)
    with pytest.raises(RuntimeError, match="interrupted"):
        fit(tmp_path)
    assert fit(tmp_path) == finished[1]
    total = len(steps) - stop_at
    steps[:] = [None] * stop_at
    assert fit(tmp_path) == finished[1] and len(steps) == stop_at  # nothing is left to train
    assert total == {2: 16, 7: 10, 13: 5}[stop_at]  # of 2 x 3 and 2 x 5 steps
    assert list(tmp_path.glob("logs/round2/*/metrics.csv"))


def test_true_boxes_do_not_change_the_result(fit, finished, tmp_path, monkeypatch):
    read = train_module.read_source

    def scrambled(*arguments):
        source = read(*arguments)
        source.truth.box.copy_(torch.tensor([0, 0, 9, 9]))
        return source

    monkeypatch.setattr(train_module, "read_source", scrambled)
    assert fit(tmp_path / "run", f"cache={tmp_path / 'empty'}") == finished[1]
    scores = [
        json.loads((run / "metrics.json").read_text()) for run in (tmp_path / "run", finished[0])
    ]
    assert scores[0]["found"] == 0 < scores[1]["found"]  # the scrambled boxes were the ones in use


def test_cached_heat_maps_follow_the_tags(fit, tmp_path):
    def boxes(name, *overrides):
        return fit(tmp_path / name, "detector.rounds=0", *overrides)["annotations"]

    first = boxes("a", "data.classes=[tree,house]")
    swapped = boxes("b", "data.classes=[house,tree]")
    assert swapped == boxes("c", "data.classes=[house,tree]", f"cache={tmp_path / 'empty'}")
    assert first == boxes("d", "data.classes=[tree,house]")
    assert not (tmp_path / "a/model.pt").exists()


def test_predict_takes_every_kind_of_image_and_needs_only_the_file(finished, tmp_path, noise_image):
    shutil.copy(finished[0] / "model.pt", tmp_path)
    assert torch.load(tmp_path / "model.pt", weights_only=True)["kind"] == "voting"
    model, path = wsl.load(tmp_path), noise_image("a.png", size=(90, 60))
    array = np.array(Image.open(path))
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    images = [path, str(path), Image.open(path), array, array / 255, tensor, tensor / 255]
    first, *others = model.predict(images, threshold=0)
    assert len(first["boxes"]) and (first["boxes"] <= torch.tensor([90, 60, 90, 60])).all()
    assert first["scores"].tolist() == sorted(first["scores"].tolist(), reverse=True)
    for other in others + model.predict(torch.stack([tensor, tensor]), 0):
        torch.testing.assert_close(other, first)
    assert len(model.predict(array)) == len(model.predict(array[:, :, 0])) == 1
    assert model.predict([]) == []
    assert model.predict(path, threshold=1)[0]["boxes"].shape == (0, 4)
    for bad, message in ((tensor - 100.0, "Do not normalise"), (torch.ones(5, 9, 9), "channels")):
        with pytest.raises(wsl.WslError, match=message):
            model.predict(bad)


def test_loading_refuses_other_files(tmp_path):
    for content, message in (({"format_version": 99}, "newer wsl"), (print, "not a wsl model")):
        torch.save(content, tmp_path / "model.pt")
        with pytest.raises(wsl.WslError, match=message):
            wsl.load(tmp_path)


def test_fine_tuning_keeps_shared_weights_and_matching_classes(fit, tmp_path):
    fit(tmp_path / "old", "data.classes=[house,balloon]")
    unmoved = [f"init={tmp_path / 'old'}", "detector.learning_rate=0"]
    fit(tmp_path / "new", "data.classes=[tree,house]", *unmoved)
    old, new = wsl.load(tmp_path / "old"), wsl.load(tmp_path / "new")
    assert new.classes == ["tree", "house"] and new.spec.key == old.spec.key
    for name, value in new.head.state_dict().items():
        before = old.head.state_dict()[name]
        if name.startswith("classify"):
            assert torch.equal(value[1], before[0]) and not torch.equal(value[0], before[1])
        else:
            assert torch.equal(value, before)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_unfreezing_trains_the_last_blocks_alone(fit, finished, tmp_path, precision):
    fit(tmp_path, f"init={finished[0]}", "detector.unfreeze=2", f"precision={precision}")
    old, new = wsl.load(finished[0]).spec, wsl.load(tmp_path).spec
    changed = [k for k, v in new.saved.state.items() if not torch.equal(v, old.saved.state[k])]
    assert {key.rsplit(".", key.count(".") - 1)[0] for key in changed if "blocks" in key} == {
        "blocks.4",
        "blocks.5",
    }
    assert all(key.startswith(("blocks", "norm")) for key in changed) and new.key != old.key


def test_a_loss_that_is_not_finite_stops_the_run(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_tagged_loss", lambda *_: torch.tensor(torch.nan))
    with pytest.raises(wsl.WslError, match=r"not finite at step 0 \(class nan, box"):
        fit(tmp_path)


def test_the_large_preset_is_the_same_recipe(configure):
    default, large = configure("train"), configure("train", "experiment=tags_large")
    default, large = default.experiment, large.experiment
    assert large.method == default.method and vars(large).keys() == vars(default).keys()
    assert large.backbone.size > default.backbone.size and "base" in large.backbone.name


@pytest.mark.gpu
def test_a_model_from_the_gpu_predicts_on_the_cpu(fit, tmp_path, noise_image):
    fit(tmp_path, "device=cuda")
    (found,) = wsl.load(tmp_path, device="cpu").predict(noise_image("a.png"), threshold=0)
    assert len(found["boxes"])


def test_corrected_boxes_replace_the_mined_ones_and_reach_training(fit, finished, tmp_path):
    content = {
        "images": [{"id": n, "file_name": f"upload/train_000{n}.jpg"} for n in (0, 1)],
        "categories": [{"id": 0, "name": "Tree"}, {"id": 1, "name": "unused"}],
        "annotations": [{"image_id": 0, "category_id": 0, "bbox": [10, 20, 100, 150]}],
    }
    file = tmp_path / "fixed.json"
    file.write_text(json.dumps(content))
    items = fit(tmp_path / "run", f"corrected={file}")["annotations"]
    first = [(a["category_id"], a["bbox"], a["score"]) for a in items if a["image_id"] == 1]
    assert first == [(3, [10, 20, 100, 150], 1)] and any(a["image_id"] == 2 for a in items)
    assert items[-1]["bbox"] != finished[1]["annotations"][-1]["bbox"]
    content["images"][0] |= {"width": 300, "height": 400}
    file.write_text(json.dumps(content))
    with pytest.raises(wsl.WslError, match="upright that image is 400 x 300"):
        fit(tmp_path / "other", f"corrected={file}")


def test_a_disk_that_fills_at_any_write_loses_nothing(fit, finished, tmp_path, monkeypatch):
    """Each attempt can write only a few files, and then the same command is run again."""
    room, sync = [0], os.fsync
    read_demo(finished[0] / "demo", images=12)

    def filling(descriptor):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", filling)
    for attempt in range(20):
        room[0] = 3 + attempt // 2
        with contextlib.suppress(OSError):
            result = fit(tmp_path / "run", f"cache={tmp_path}/c", f"data.folder={finished[0]}/demo")
            break
        assert (
            not list(tmp_path.rglob("*.partial")) and not (tmp_path / "run/metrics.json").exists()
        )
    assert attempt > 2 and result == finished[1]


def test_a_damaged_model_is_refused(finished, tmp_path):
    content = (finished[0] / "model.pt").read_bytes()
    middle = len(content) // 2
    for damaged in (content[:middle] + bytes(999) + content[middle + 999 :], content[:middle], b""):
        (tmp_path / "model.pt").write_bytes(damaged)
        with pytest.raises(wsl.WslError, match="is damaged"):
            wsl.load(tmp_path)


def test_a_damaged_checkpoint_is_trained_again(fit, finished, tmp_path, caplog):
    fit(tmp_path)
    first, second = sorted(tmp_path.glob("checkpoints/*.ckpt"))
    first.write_bytes(first.read_bytes()[:5000])
    content = second.read_bytes()
    second.write_bytes(content[:50_000] + bytes(999) + content[50_999:])
    assert fit(tmp_path) == finished[1] and caplog.text.count("is damaged") == 2


def test_a_model_is_a_module_whose_prediction_is_deterministic(finished, noise_image):
    state = torch.get_rng_state()
    model, path = wsl.load(finished[0]), noise_image("a.png")
    assert isinstance(model, torch.nn.Module) and "head.classify.weight" in model.state_dict()
    first = model.predict(path, 0)
    torch.testing.assert_close(model.train().predict(path, 0), first, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state)
