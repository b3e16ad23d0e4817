import pytest
import torch
from PIL import Image, ImageDraw
from torchvision.ops import box_iou, masks_to_boxes

from wsl.data.views import as_photo
from wsl.regions.encoder import extract
from wsl.regions.objects import Objects, mask_boxes
from wsl.regions.pooling import mask_cells


def test_small_and_large_objects_are_among_the_regions():
    image, boxes = Image.new("RGB", (900, 600), "tan"), [[80, 150, 420, 520]]
    boxes += [[x, y, x + 26, y + 26] for x in (560, 700, 860) for y in (20, 300, 500)]
    for box in boxes:
        ImageDraw.Draw(image).ellipse(box, "navy")
    photo = as_photo(image, 0)
    ((_, found),) = extract(Objects(torch.float32), [photo], torch.device("cpu"), {})
    iou, row = box_iou(torch.tensor(boxes) / photo.extent, found["box"]).max(dim=1)
    assert (iou > 0.7).all()
    assert float((found["mask"][row[0]] / 255).mean()) == pytest.approx(torch.pi / 4, abs=0.03)


def test_a_masks_box_is_torchvisions_but_for_specks():
    logits = -torch.ones(3, 40, 40)
    logits[0, 5:9, 20:37] = logits[1, :12, 30:] = logits[2, 2:14, 3:13] = 1
    expected = masks_to_boxes(logits > 0) + torch.tensor([0, 0, 1, 1])
    logits[2, 38, 38] = 1
    torch.testing.assert_close(mask_boxes(logits), expected)


def test_mask_cells_are_the_means_of_a_pasted_mask():
    mask = torch.randint(256, (1, 4, 4), generator=torch.Generator().manual_seed(0)).byte()
    pasted = torch.zeros(24, 24)
    pasted[3:11, 5:17] = mask[0].repeat_interleave(2, 0).repeat_interleave(3, 1) / 255
    cells = mask_cells(torch.tensor([[5, 3, 17, 11]]) / 24, mask, 4, 6)
    torch.testing.assert_close(cells[0], pasted.view(4, 6, 6, 4).mean(dim=(1, 3)).flatten())
