from pathlib import Path

import torch

from wsl.core.collection import Collection, Photo
from wsl.data.store import Store
from wsl.discovery.scenery import place_concepts

# Where each lies in a grid of 14 x 14, and the attention that it draws. Later ones are in front.
PLACES = {
    "field": ((slice(6, 14), slice(0, 14)), 0.3),
    "rust": ((slice(6, 14), slice(0, 14)), 0.3),
    "sofa": ((slice(8, 14), slice(0, 14)), 1.5),
    "bus": ((slice(0, 12), slice(1, 14)), 3.0),
    "cat": ((slice(4, 9), slice(4, 9)), 9.0),
}
SCENES = [["field", "cat"], ["field", "bus"], ["sofa", "cat"], ["cat"], ["bus"], ["rust"], []]


def test_scenery_is_unattended_at_the_border_and_behind_things(tmp_path):
    torch.manual_seed(0)
    looks, scenes = dict(zip(PLACES, torch.randn(5, 32), strict=True)), SCENES * 10
    store, records = Store(tmp_path, "tokens", {}), {}
    for number, names in enumerate(scenes):
        tokens, attention = torch.randn(14, 14, 32) / 4, 0.5 + torch.rand(14, 14) / 2
        for name in names:
            tokens[PLACES[name][0]], attention[PLACES[name][0]] = looks[name], PLACES[name][1]
        tokens += torch.randn(32) / 2
        records[str(number)] = {"tokens": tokens.half(), "attention": attention}
    store.write(records)
    photos = [Photo(i, "", Path(), 14, 14, key) for i, key in enumerate(records)]
    labels = torch.tensor([[name in own for name in PLACES] for own in scenes], dtype=torch.int8)
    collection = Collection("planted", photos, list(PLACES), [1, 2, 3, 4, 5], labels)
    placed = place_concepts(collection, store, torch.device("cpu"))
    assert placed.scenery.tolist() == [True, False, False, False, False]
    assert (placed.border > 1.03).tolist() == [True, True, True, False, False]
    assert (placed.attention < 0.5).tolist() == [True, True, False, False, False]
    assert placed.behind[:2].tolist() == [1, 0]
