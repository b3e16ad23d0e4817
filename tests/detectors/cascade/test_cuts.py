"""Cuts of stored views stand in for crops, and a model can box photos from those views."""

import math
from dataclasses import replace

import pytest
import torch

from wsl.core.boxes import Instances
from wsl.core.collection import Photo
from wsl.detectors.cascade import features
from wsl.detectors.cascade.crops import draw_crops
from wsl.detectors.cascade.layout import Layout
from wsl.detectors.cascade.model import VIEWS
from wsl.detectors.cascade.settings import FRESH_SHARE, CascadeSettings
from wsl.engine.run import Run

STRIDE = 14
SETTINGS = CascadeSettings(megapixels=10, epochs=3)
LAYOUTS = [Layout((756, 490)), Layout((560, 560), 400)]
BOX = Instances(torch.tensor([0]), torch.tensor([[0.6, 0.3, 0.65, 0.38]]), torch.ones(1))


def drawn(layout, count=60, settings=SETTINGS, checked=()):
    photos = [Photo(n, str(n), None, 1001, 733, str(n)) for n in range(count)]
    return draw_crops(photos, [BOX] * count, layout, settings, STRIDE, 0, checked, "both")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cut_takes_the_cells_that_lie_in_its_window(layout):
    """Each cell of the grid holds its own middle, in the photo's pixels."""
    columns, rows = (side // STRIDE for side in layout.size)
    cuts = [crop for crop in drawn(layout) if crop.cut_from]
    for cut in cuts:
        assert cut.cut_from in layout.views(cut.view.photo) and not cut.mirrored
        x1, y1, x2, y2 = cut.cut_from.window
        x = x1 + (torch.arange(columns) + 0.5) / columns * (x2 - x1)
        y = y1 + (torch.arange(rows) + 0.5) / rows * (y2 - y1)
        own = cut.part_of(torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2))
        assert own.shape[1::-1] == tuple(side // STRIDE for side in cut.view.size)
        ends = cut.view.from_photo(torch.cat([own[0, 0], own[-1, -1]])) * len(own)
        assert ends.tolist() == pytest.approx([0.5] * 2 + [len(own) - 0.5] * 2, abs=1e-3)
    assert sum(bool(cut.holds(BOX, layout).score.any()) for cut in cuts) > 0.7 * len(cuts)


def test_the_views_count_towards_the_backbones_budget():
    def fresh(photos):
        crops = {crop.key: crop for crop in drawn(LAYOUTS[0], photos) if not crop.cut_from}
        return sum(math.prod(crop.view.size) for crop in crops.values()) / 1e6

    assert fresh(8) == pytest.approx(10 - 8 * 0.756 * 0.49, rel=0.2)
    assert fresh(500) == pytest.approx(10 * FRESH_SHARE, rel=0.3)


def test_cuts_change_with_the_epoch_and_checked_photos_get_crops():
    once = drawn(LAYOUTS[0], settings=replace(SETTINGS, epochs=1), checked=[7])
    thrice = drawn(LAYOUTS[0], checked=[7])
    assert len(thrice) == 3 * len(once)
    (crops, cuts), (more_crops, more_cuts) = (
        [{c.key for c in own if bool(c.cut_from) == cut} for cut in (False, True)]
        for own in (once, thrice)
    )
    assert more_crops == crops and len(more_cuts) > 2 * len(cuts)
    assert sum(crop.image == 7 and not crop.cut_from for crop in once) >= SETTINGS.max_crops


@pytest.mark.parametrize(
    ("name", "size"), [("whole_model", (160, 120)), ("tiled_model", (480, 360))]
)
def test_stored_views_give_the_boxes_that_pixels_give(request, scenes, tmp_path, name, size):
    model, (photos, _) = request.getfixturevalue(name), scenes(2, size)
    store = features.store_views(Run(tmp_path, tmp_path), model.features, model.layout, photos)
    pairs = zip(model.detect(photos), model.detect(photos, {VIEWS: store}), strict=True)
    for exact, stored in pairs:
        sure = exact[exact.score >= 0.5]
        iou, row = sure.iou(stored).max(dim=1)
        assert len(iou) and iou.median() > 0.95
        assert (stored.score[row] - sure.score).abs().median() < 0.02


def test_views_that_would_flood_the_cache_are_not_stored(scenes, train, monkeypatch):
    monkeypatch.setattr(features, "MAX_STORED", 0)
    photos, boxes = scenes(4)
    assert train(photos, boxes, source="cuts").to_bytes() == train(photos, boxes).to_bytes()
