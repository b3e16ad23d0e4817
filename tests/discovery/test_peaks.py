import pytest
import torch
from sklearn.metrics import roc_curve
from torch.nn.functional import normalize

from wsl.discovery import peaks
from wsl.discovery.peaks import choose_slots, false_alarms, sharpen

CUP, TABLE, CAT, WALL = normalize(torch.randn(4, 384, generator=torch.Generator().manual_seed(0)))


def test_false_alarms_are_the_roc_curve_at_a_recall_of_two_thirds():
    torch.manual_seed(0)
    labels = torch.tensor([1] * 61 + [0] * 100 + [-1] * 30)[:, None].repeat(1, 3)
    scores = torch.randn(191, 3) + labels.abs()
    for share, score in zip(false_alarms(scores, labels), scores.T, strict=True):
        alarms, recall, _ = roc_curve(labels[:161, 0], score[:161], drop_intermediate=False)
        assert share.item() == pytest.approx(alarms[recall >= 2 / 3][0])


def test_slots_hold_every_tag_and_a_sample_that_stands_for_the_absent_classes():
    generator = torch.Generator().manual_seed(0)
    labels = torch.tensor([[1, 1] + [0] * 97 + [-1], [0] * 99 + [1], [-1] * 99 + [0]])
    slots, stands_for = choose_slots(labels, 8, generator)
    assert slots.shape == (3, 10)
    for kind, totals in {1: [2, 1, 0], 0: [97, 99, 1], -1: [0, 0, 0]}.items():
        own = stands_for * (labels.gather(1, slots) == kind)
        assert own.sum(dim=1).tolist() == pytest.approx(totals)


@pytest.mark.parametrize("cups", [1, 4])
def test_a_small_object_is_parted_from_its_context_and_a_clear_class_is_left_alone(
    cups, monkeypatch
):
    monkeypatch.setattr(peaks, "RIVALS", 2)  # a photo then tries only some of several
    monkeypatch.setattr(peaks, "JUDGING_PHOTOS", 100)
    torch.manual_seed(0)
    number = torch.arange(240)
    cup, table, cat = number % 4 == 0, number % 2 == 0, number % 3 == 0
    photos = WALL.repeat(240, 100, 1)
    photos[table, :40], photos[cup, :3], photos[cat, 60:] = TABLE, CUP, CAT
    photos = normalize(photos + torch.randn(photos.shape) / 50, dim=2)
    start = torch.stack([CAT, *[TABLE + 0.8 * CUP] * cups])
    labels = torch.stack([cat, *[cup] * cups], dim=1).to(torch.int8)
    for kind in range(cups):  # each kind of cup is tagged in photos of its own
        labels[cup & (number // 4 % cups != kind), 1 + kind] = -1
    turned = sharpen(
        start,
        lambda apply, rows, slots: apply(photos[rows], slots),
        labels,
        torch.Generator().manual_seed(0),
    )

    def on_the_cup(direction):
        return ((photos[cup] @ direction).argmax(dim=1) < 3).float().mean()

    assert on_the_cup(start[1]) < 0.2 and min(map(on_the_cup, turned[1:])) > 0.95
    assert torch.allclose(turned[0], CAT)
