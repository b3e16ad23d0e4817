import random
from dataclasses import replace
from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

import wsl
from wsl.core.errors import WslError
from wsl.detectors.cascade import features, model, training
from wsl.detectors.cascade.targets import Targets
from wsl.detectors.cascade.training import balance


def found_share(detector, photos, truth):
    """Of the objects, at the default threshold, and how many boxes there are for each."""
    results, hits = detector.predict(photos), 0
    for image, result in enumerate(results):
        own = truth[truth.image == image]
        same = own.label[:, None] == result["labels"]
        hits += ((box_iou(own.box, result["boxes"]) > 0.5) & same).any(dim=1).sum().item()
    return hits / len(truth), sum(len(result["boxes"]) for result in results) / len(truth)


def same_weights(one, other):
    return all(map(torch.equal, one.heads.parameters(), other.heads.parameters(), strict=False))


def test_it_finds_and_counts_objects_in_new_photos(whole_model, scenes):
    recall, count = found_share(whole_model, *scenes(10, seed=1))
    assert whole_model.layout.tile is None and recall > 0.8 and 0.8 < count < 1.2


def test_tiles_find_a_crowd_in_a_larger_photo_once(tiled_model, scenes, monkeypatch):
    monkeypatch.setattr(model, "TILES_IN_HAND", 50)
    recall, count = found_share(tiled_model, *scenes(1, (1500, 1100), objects=300, seed=1))
    assert tiled_model.layout.tile and recall > 0.8 and 0.8 < count < 1.2


def test_a_saved_model_gives_the_same_boxes(tiled_model, scenes, tmp_path):
    (tmp_path / "model.pt").write_bytes(tiled_model.to_bytes())
    photos, _ = scenes(2, (300, 200))
    loaded = wsl.load(tmp_path, "cpu", "fp32")
    torch.testing.assert_close(loaded.predict(photos, 0), tiled_model.predict(photos, 0))


def test_among_limits_the_classes(whole_model, scenes):
    found = whole_model.detect(scenes(3)[0], among=torch.tensor([1]))
    assert torch.cat([boxes.label for boxes in found]).unique().tolist() == [1]


@pytest.mark.parametrize("source", ["crops", "both"])
def test_a_stopped_run_resumes_to_the_same_weights(scenes, train, tmp_path, monkeypatch, source):
    train = partial(train, source=source)
    data, states = scenes(3), (torch.get_rng_state(), random.getstate())
    whole = train(*data, epochs=2)
    assert torch.equal(states[0], torch.get_rng_state()) and states[1] == random.getstate()
    assert not same_weights(whole, train(*data, epochs=2, seed=1))
    step, steps = training.Training.training_step, []

    def stopping(module, batch):
        steps.append(module.global_step)
        if len(steps) == 8:
            raise MemoryError
        return step(module, batch)

    monkeypatch.setattr(training.Training, "training_step", stopping)
    monkeypatch.delattr(features.Features, "forward")  # every crop is in the cache
    with pytest.raises(MemoryError):
        train(*data, epochs=2, folder=tmp_path)
    assert same_weights(whole, train(*data, epochs=2, folder=tmp_path)) and steps[8] == 6


def test_init_passes_on_the_classes_that_it_shares(whole_model, scenes, train):
    tuned = train(*scenes(2), classes=["green", "red"], init=whole_model, learning_rate=0, width=9)
    stages = (one.heads[0].network.stages for one in (tuned, whole_model))
    for new, old in zip(*stages, strict=True):
        assert torch.equal(new.output.classify.weight[1], old.output.classify.weight[0])
        assert torch.equal(new.of_points.weight, old.of_points.weight)


def test_kept_classes_have_the_same_boxes_in_python_and_in_onnx(
    whole_model, scenes, train, tmp_path
):
    data = scenes(4, (320, 256), seed=2)  # these would call for another layout
    tuned = train(*data, classes=["green", "red"], init=whole_model, keep_classes=True)
    (tmp_path / "model.pt").write_bytes(tuned.to_bytes())
    tuned, photos = wsl.load(tmp_path, "cpu", "fp32"), scenes(3, seed=3)[0]
    assert tuned.classes == ["green", "red", "blue"]
    for new, old in zip(tuned.predict(photos, 0.3), whole_model.predict(photos, 0.3), strict=True):
        assert new["scores"].tolist() == sorted(new["scores"].tolist(), reverse=True)
        for name in ("boxes", "scores"):
            torch.testing.assert_close(new[name][new["labels"] == 2], old[name][old["labels"] == 1])
    session = onnxruntime.InferenceSession(tuned.export(tmp_path / "model.onnx"))
    _, labels, scores = session.run(None, {"image": np.array(Image.open(photos[0].path))})
    (found,) = tuned.predict(photos[:1], 0.3)
    assert 2 in found["labels"] and labels[scores >= 0.3].tolist() == found["labels"].tolist()
    again = train(*data, classes=["blue", "red"], init=tuned, keep_classes=True)
    assert again.classes == ["blue", "red", "green"] and len(again.heads) == 2


def test_objects_without_boxes_are_found_if_their_photos_say_unknown(scenes, train):
    photos, truth = scenes(24)
    unknown = (torch.arange(24) >= 8)[:, None].expand(-1, 2)
    detector = train(photos, Targets(truth[truth.image < 8], unknown=unknown), epochs=2)
    assert found_share(detector, photos, truth)[0] > 0.7


def test_no_box_is_an_error(scenes, train):
    photos, truth = scenes(2)
    for useless in (truth[truth.image < 0], replace(truth, box=truth.box + 1000)):
        with pytest.raises(WslError, match="no box"):
            train(photos, useless)


def test_the_threshold_counts_weak_objects_less_but_keeps_all_that_were_learnt_by_heart():
    tail = torch.linspace(0.9, 0.1, 801)
    assert balance(tail, torch.ones(400)) == pytest.approx(0.5)
    assert 0.55 < balance(tail, torch.full((400,), 0.5)) < 0.65
    by_heart = torch.cat([torch.linspace(0.9, 0.8, 100), torch.full((500,), 0.1)])
    assert balance(by_heart, torch.full((100,), 0.7)) < 0.4


def test_doubtful_boxes_raise_the_threshold_and_change_no_weight(scenes, train):
    photos, truth = scenes(16)
    boxes = replace(truth, score=torch.tensor([1, 0.4]).repeat(len(truth) // 2))
    plain, strict = (
        train(photos, Targets(boxes, sure=sure), epochs=2).heads[0] for sure in (0, 0.7)
    )
    assert strict.midpoint > plain.midpoint
    torch.testing.assert_close(strict.state_dict(), plain.state_dict())
