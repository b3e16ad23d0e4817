from pathlib import Path

import pytest
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torchvision.ops import box_iou

from wsl.core.boxes import Instances
from wsl.core.collection import Collection, Photo
from wsl.data.store import Store
from wsl.discovery.collage import Canvas
from wsl.discovery.cutouts import choose_cutouts
from wsl.discovery.examples import Example, blobs
from wsl.discovery.explain import missing_tags
from wsl.discovery.heat import HeatMapper
from wsl.discovery.probe import DECAY, fit_probes
from wsl.discovery.settings import HeatSettings


def test_probes_are_scikit_learns_logistic_regression():
    torch.manual_seed(0)
    target, weight = (torch.rand(3, 400) < 0.3).float(), torch.rand(3, 400) / 70
    features = 5 + torch.randn(3, 400, 32) * torch.linspace(0.2, 5, 32)
    features += target[..., None] * torch.randn(3, 1, 32)
    weight[1, 300:], weight[2] = 0, 0  # padding
    found = fit_probes(features, target, weight)
    for k in range(2):
        exact = LogisticRegression(C=1 / (2 * DECAY), tol=1e-8, max_iter=1000)
        exact.fit(features[k].double(), target[k], sample_weight=weight[k])
        torch.testing.assert_close(
            found[k], torch.tensor(exact.coef_[0]).float(), atol=0.01, rtol=0
        )
    assert not found[2].any()


@pytest.mark.parametrize("cues", [["negative", "saliency"], ["negative"]])
@pytest.mark.parametrize("rounds", [0, 2])
def test_heat_finds_planted_objects_and_not_what_is_common(tmp_path, monkeypatch, cues, rounds):
    monkeypatch.setattr("wsl.discovery.heat.MIN_SEEN", 60)
    torch.manual_seed(0)
    looks, store, places = 2 * torch.randn(8, 24), Store(tmp_path, "tokens", {}), []
    labels = torch.tensor([[i % 3 == 0, i % 3 == 1] for i in range(30)], dtype=torch.int8)
    for i in range(30):
        tokens, x = looks[3 + i % 5] + torch.randn(10, 12, 24) / 2, i % 7
        tokens[7:, :6] += looks[2] - looks[3 + i % 5]  # as large, and in every photo
        if i % 3 < 2:
            tokens[1:5, x : x + 5] += looks[i % 3] - looks[3 + i % 5]
        places.append([x / 12, 0.1, (x + 5) / 12, 0.5])
        store.write({str(i): {"tokens": tokens.half(), "attention": torch.ones(10, 12)}})
    photos = [Photo(i, "", Path(), 12, 10, str(i)) for i in range(30)]
    collection = Collection("planted", photos, ["a", "b"], [1, 2], labels)
    mapper = HeatMapper(collection, store, torch.device("cpu"), torch.float32, 0)
    for i, heat in enumerate(mapper.maps(HeatSettings(cues, rounds, peaks=bool(rounds)))):
        found = blobs(heat, collection.tags(i))
        assert len(found.box) == (i % 3 < 2)
        assert (box_iou(found.box, torch.tensor(places[i : i + 1])) > 0.65).all()


def example(*areas):
    heat, tags = torch.zeros(1, 20, 20), torch.tensor([0])
    for x1, y1, x2, y2 in areas:
        heat[0, y1:y2, x1:x2] = 1
    labels = torch.tensor([1, 0], dtype=torch.int8)
    return Example(None, "", labels, labels, heat, blobs(heat, tags))


def test_blobs_are_separate_largest_first_and_without_specks():
    found = example((12, 12, 16, 16), (0, 2, 8, 8), (18, 1, 19, 2)).boxes
    expected = torch.tensor([[0, 2.3, 7.7, 7.7], [12.3, 12.3, 15.7, 15.7]])
    torch.testing.assert_close(found.box * 20, expected)


def test_cutouts_are_large_lone_and_clear_of_the_border():
    poor = [example((5, 5, 8, 8)), example((0, 0, 10, 10)), example((1, 1, 9, 9), (11, 11, 19, 19))]
    found = Instances.join([one.boxes for one in [*poor, example((5, 5, 15, 15))]])
    chosen = choose_cutouts(found, found, torch.ones(4, 1))
    assert chosen[0][0].image == 3


def test_a_collage_boxes_what_stays_visible():
    canvas = Canvas(Image.new("RGB", (100, 100)))
    canvas.paste(Image.new("RGBA", (20, 20), "red"), 1, 50, 50)  # hidden by the next
    canvas.paste(Image.new("RGBA", (60, 20), "red"), 1, 50, 50)
    canvas.paste(Image.new("RGBA", (10, 40), "blue"), 0, 50, 50)  # cuts that one in two
    canvas.paste(Image.new("RGBA", (20, 20), "red"), 1, 100, 10)  # half outside
    targets = canvas.targets(example((0, 0, 20, 20)), (20, 20))
    expected = torch.tensor([[20.0, 40, 80, 60], [45, 30, 55, 70], [90, 0, 100, 20]])
    torch.testing.assert_close(targets["box"] * 100, expected)
    assert (targets["label"].tolist(), targets["labels"].tolist()) == ([1, 0, 1], [1, 1])
    assert targets["heat"][:, 10, [0, 5, 10]].tolist() == [[1, 0, 1], [0, 1, 0]]


def test_a_tag_looks_missing_where_its_class_shows_as_in_a_typical_tagged_photo():
    labels = torch.tensor([[1, 0], [1, 0], [1, 0], [0, 1], [0, 0], [-1, 0]], dtype=torch.int8)
    presence = torch.tensor([[0.1, 0], [0.5, 0], [1, 0], [0.75, 1], [0.4, 0.9], [1, 0]])
    collection = Collection("", [], ["a", "b"], [1, 2], labels)
    assert missing_tags(presence, collection) == {(3, 0): 0.75}
