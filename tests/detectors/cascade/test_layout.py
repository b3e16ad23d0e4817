from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wsl.core.boxes import Instances
from wsl.core.collection import Photo
from wsl.core.errors import WslError
from wsl.core.views import View
from wsl.detectors.cascade.crops import Crop, draw_crops
from wsl.detectors.cascade.decoding import in_photo, seen_whole
from wsl.detectors.cascade.layout import FILL, Layout, choose_layout, render_views
from wsl.detectors.cascade.settings import CascadeSettings

STRIDE = 14


def photo(width, height, digest="0"):
    return Photo(0, "photo", Path("photo"), width, height, digest)


def squares(photo, side, corners):
    corner = torch.tensor(corners, dtype=torch.float32)
    box = torch.cat([corner, corner + side], dim=1) / photo.extent
    return Instances(torch.zeros(len(box), dtype=torch.long), box, torch.ones(len(box)))


@pytest.mark.parametrize(
    ("size", "side", "layout"),
    [
        ((4000, 3000), 1500, Layout((322, 238))),
        ((800, 800), 50, Layout((518, 518))),
        ((200, 200), 4, Layout((434, 434))),
        ((4000, 3000), 30, Layout((560, 560), 560)),
        ((12000, 8400), 64, Layout((560, 560), 1120)),
    ],
)
def test_the_boxes_decide_the_scale(size, side, layout):
    one = photo(*size)
    assert choose_layout([one], [squares(one, side, [[9, 9]])], CascadeSettings(), STRIDE) == layout


def test_sizes_in_the_wrong_order_are_refused():
    with pytest.raises(WslError, match="min_size=700"):
        CascadeSettings(min_size=700)


@given(st.integers(40, 12_000), st.integers(40, 9000), *[st.floats(0, 1)] * 3)
def test_some_tile_sees_an_object_of_any_size_whole(width, height, size, x, y):
    one, layout = photo(width, height), Layout((560, 560), 560)
    side = 20 * (min(width, height) / 20) ** size
    box = squares(one, side, [[x * (width - side), y * (height - side)]]).box
    views = layout.views(one)
    window, extent = (
        torch.tensor([v.window for v in views]).float(),
        one.extent.expand(len(views), 4),
    )
    seen = torch.stack([view.from_photo(box * one.extent) for view in views]).clamp(0, 1)
    shown = (seen[..., 2:] > seen[..., :2]).all(dim=2)
    back = in_photo(seen, window, extent)[seen_whole(seen, window, extent, layout.tile) & shown]
    assert len(back) and torch.allclose(back, box, atol=1e-4)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_crops_boxes_lie_on_its_objects(scenes, mirrored):
    (one,), truth = scenes(1, objects=1)
    view = View(one, (-40, -10, 200, 170), (360, 180))
    boxes = Instances(truth.label, truth.box / one.extent, truth.score)
    (box,) = Crop(0, view, mirrored).holds(boxes, Layout(view.size)).box
    (pixels,) = render_views([view])
    assert (pixels[:, :10] == FILL).all() and (pixels[:, :, :60] == FILL).all()
    y, x = ((pixels.flip(2) if mirrored else pixels)[1] < 70).nonzero().T
    drawn = torch.stack([x.min(), y.min(), x.max() + 1, y.max() + 1])
    assert (box * torch.tensor(view.size * 2) - drawn).abs().max() <= 1


def test_a_box_that_a_crop_mostly_cuts_off_is_ignored():
    one = photo(100, 100)
    crop = Crop(0, View(one, (0, 0, 50, 50), (56, 56)), False)
    held = crop.holds(squares(one, 20, [[35, 0], [45, 0], [60, 0]]), Layout((112, 112)))
    assert held.score.tolist() == [1, 0]


def test_crops_find_rare_objects_and_outlast_a_small_correction():
    photos, settings = [photo(12_000, 8400, str(n)) for n in range(10)], CascadeSettings()

    def crops(shift):
        boxes = [squares(one, 30, [[5000 + shift, 700], [90, 8000]]) for one in photos]
        layout = choose_layout(photos, boxes, settings, STRIDE)
        drawn = draw_crops(photos, boxes, layout, settings, STRIDE, 0)
        return {crop.key: crop.holds(boxes[crop.image], layout).score.any() for crop in drawn}

    before = crops(0)
    assert sum(before.values()) > 0.7 * len(before)
    assert len(before.keys() & crops(2).keys()) > 0.9 * len(before)


def test_checked_photos_get_more_crops_from_the_same_budget():
    photos, settings = [photo(640, 480, str(n)) for n in range(400)], CascadeSettings()
    boxes = [squares(one, 60, [[100, 100]]) for one in photos]
    layout = choose_layout(photos, boxes, settings, STRIDE)
    plain, drawn = (
        draw_crops(photos, boxes, layout, settings, STRIDE, 0, checked)
        for checked in ((), range(380, 400))
    )
    assert len(drawn) == len(plain) and {crop.image for crop in drawn} == set(range(400))
    assert sum(crop.image >= 380 for crop in drawn) / len(drawn) == pytest.approx(0.3, abs=0.03)
