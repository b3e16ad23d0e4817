from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

import wsl
from wsl.core.boxes import Instances
from wsl.detectors.cascade.distilling import distil, taught_targets
from wsl.detectors.cascade.pyramid import Pyramid
from wsl.detectors.cascade.settings import EdgeSettings
from wsl.engine.run import Run


def teacher_of(photos, found):
    """A teacher that finds just these boxes, which are in pixels."""
    parts = Instances.split(found, len(photos))
    shares = [
        Instances(own.label, own.box / photo.extent, own.score)
        for photo, own in zip(photos, parts, strict=True)
    ]
    return SimpleNamespace(classes=["red", "blue"], detect=lambda photos, title: shares)


@pytest.fixture(scope="module")
def cnn(random_backbone):
    return random_backbone("test_resnet")


@pytest.fixture(scope="module")
def student(scenes, cnn, cache, tmp_path_factory):
    photos, found = scenes(64, (96, 96), side=48, objects=1)
    small = {"min_size": 96, "max_size": 96, "width": 24, "max_crops": 3, "batch_size": 4}
    settings = EdgeSettings(backbone=cnn.name, weights=cnn.weights, learning_rate=0.02, **small)
    run = Run(tmp_path_factory.mktemp("edge"), cache)
    return distil(run, photos, teacher_of(photos, found), settings)


def test_the_student_finds_its_teachers_objects_in_new_photos(student, scenes):
    photos, truth = scenes(8, (96, 96), side=48, objects=1, seed=1)
    hits = boxes = 0
    for found, own in zip(student.predict(photos), Instances.split(truth, 8), strict=True):
        overlap = box_iou(own.box, found["boxes"]) * (own.label[:, None] == found["labels"])
        hits, boxes = hits + (overlap > 0.5).any(dim=1).sum(), boxes + len(found["boxes"])
    assert hits >= 0.75 * len(truth) and boxes <= 1.5 * len(truth)


def test_its_file_and_its_onnx_give_its_boxes(student, scenes, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    image = np.array(Image.open(scenes(1, (110, 100), side=48, objects=1, seed=2)[0][0].path))
    (tmp_path / "model.pt").write_bytes(student.to_bytes())
    loaded, (ours,) = wsl.load(tmp_path, "cpu", "fp32"), student.predict(image)
    assert loaded.kind == "edge" and len(ours["boxes"])
    torch.testing.assert_close(loaded.predict(image)[0], ours)
    session = onnxruntime.InferenceSession(loaded.export(tmp_path / "model.onnx"))
    boxes, labels, scores = map(torch.from_numpy, session.run(None, {"image": image}))
    assert torch.equal(labels[scores >= 0.5], ours["labels"])
    assert torch.allclose(boxes[scores >= 0.5], ours["boxes"], atol=0.5)


def test_doubtful_boxes_are_ignored_and_those_of_absent_classes_dropped(scenes):
    photos, found = scenes(2)
    found.label[:], found.score[:] = torch.tensor([0, 0, 0, 1]), torch.tensor([0.6, 0.4, 0.1, 0.9])
    teacher, absent = teacher_of(photos, found), torch.tensor([[False, False], [False, True]])
    targets = taught_targets(teacher, photos, absent)
    assert torch.allclose(targets.boxes.box, found.box[:1]) and targets.boxes.score.tolist() == [1]
    assert torch.allclose(targets.ignored.box, found.box[1:2])
    with pytest.raises(wsl.WslError, match="finds nothing"):
        taught_targets(teacher, photos, torch.ones(2, 2, dtype=torch.bool))


def test_training_moves_the_later_layers_and_no_statistic(student, cnn):
    before = Pyramid(cnn.name, 24, torch.float32, weights=cnn.weights).cnn.state_dict()
    after = student.features.cnn.state_dict()
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert {name.split(".")[0] for name in moved} == {"layer2", "layer3", "layer4"}
    assert not any("running" in name for name in moved)


@pytest.mark.parametrize("name", ["test_vit", "no_such_model"])
def test_a_backbone_that_is_no_cnn_is_refused(name):
    with pytest.raises(wsl.WslError, match=f"edge.backbone={name}"):
        Pyramid(name, 24, torch.float32, pretrained=False)


def test_missing_weights_are_refused_with_the_settings(tmp_path):
    with pytest.raises(wsl.WslError, match="no such file"):
        EdgeSettings(weights=tmp_path / "cnn.safetensors")
