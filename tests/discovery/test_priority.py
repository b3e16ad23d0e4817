"""Which photos are offered for correction, on planted classes and scenes."""

import torch

from wsl.core.boxes import Detections
from wsl.discovery.priority import to_fix


def offered(label, looks, trust, done=(), image=None):
    image = torch.arange(len(label)) if image is None else image
    found = Detections(image, label, torch.rand(len(label), 4), torch.full((len(label),), 0.9))
    return to_fix(found, looks, torch.tensor(trust), list(done))


def scenes(kinds):
    noise = torch.randn(len(kinds), 16, generator=torch.Generator().manual_seed(0))
    return torch.eye(16)[kinds] + 0.05 * noise


def test_the_worst_class_comes_first_and_none_is_forgotten():
    label = torch.tensor([0] * 60 + [1] * 30 + [2] * 5)
    order = offered(label, scenes(torch.arange(95) % 5), [0.8, 0.2, 0.8])
    assert sorted(order) == list(range(95))
    assert label[order[0]] == 1 and set(label[order[:12]].tolist()) == {0, 1, 2}


def test_each_common_scene_comes_before_an_oddity():
    kinds = torch.tensor([3] + [0, 1, 2] * 13)
    order = offered(torch.zeros(40).long(), scenes(kinds), [0.5])
    assert sorted(kinds[order[:3]].tolist()) == [0, 1, 2]


def test_what_is_corrected_is_not_offered_and_has_taught_its_scene():
    kinds = torch.arange(30) % 2
    order = offered(torch.zeros(30).long(), scenes(kinds), [0.5], done=[0, 2, 4])
    assert not {0, 2, 4} & set(order) and kinds[order[0]] == 1


def test_a_photo_with_more_objects_is_preferred():
    image = torch.tensor([*range(10), 7, 7])
    assert offered(torch.zeros(12).long(), torch.ones(10, 4), [0.5], image=image)[0] == 7
