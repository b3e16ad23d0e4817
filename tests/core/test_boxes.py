import torch
from torchvision.ops import box_iou

from wsl.core.boxes import paired_iou, volume


def test_iou_is_torchvisions_for_boxes_and_for_cuboids_of_one_time():
    corners = torch.rand(9, 2, generator=torch.Generator().manual_seed(0))
    boxes = torch.cat([corners, corners + 0.4], dim=1)
    cuboids = torch.cat([corners, torch.zeros(9, 1), corners + 0.4, torch.full((9, 1), 2)], dim=1)
    for rows in (boxes, cuboids):
        assert torch.allclose(paired_iou(rows[:, None], rows), box_iou(boxes, boxes))


def test_empty_and_inverted_boxes_have_no_area_and_overlap_nothing():
    boxes = torch.tensor([[1.0, 1, 1, 1], [3, 3, 1, 1]])
    assert not volume(boxes).any() and not paired_iou(boxes[:, None], boxes).any()
