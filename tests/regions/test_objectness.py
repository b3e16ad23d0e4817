import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

from wsl.regions import objectness
from wsl.regions.objectness import CELL, CELLS, STRIDE, Objectness
from wsl.webly.model import _unpack, pack

TIGHT, INSIDE, ACROSS, ELSEWHERE = (
    [12, 8, 28, 24],
    [17, 13, 23, 19],
    [20, 16, 40, 36],
    [32, 30, 46, 46],
)


@pytest.fixture(scope="module")
def scene():
    """A red square, whose window is `TIGHT`, on a slightly noisy green."""
    pixels = np.full((CELLS * CELL, CELLS * CELL, 3), (90, 170, 90))
    x1, y1, x2, y2 = (CELL * side for side in TIGHT)
    pixels[y1:y2, x1:x2] = (150, 20, 20)
    noise = np.random.default_rng(0).integers(-2, 3, pixels.shape)
    return Image.fromarray((pixels + noise).astype(np.uint8))


def test_window_sums_are_those_of_slices():
    grid = torch.rand(CELLS, CELLS, 2, generator=torch.Generator().manual_seed(0))
    windows = objectness.all_windows()[::997]
    expected = [grid[y1:y2, x1:x2].sum(dim=(0, 1)) for x1, y1, x2, y2 in windows.tolist()]
    assert torch.allclose(objectness.window_sums(grid, windows), torch.stack(expected), atol=1e-2)


@pytest.mark.parametrize(
    "cue", [objectness.multiscale_saliency, objectness.colour_contrast, objectness.edge_density]
)
def test_each_cue_prefers_the_object_to_a_part_a_cut_and_the_background(scene, cue):
    pixels = torch.from_numpy(np.array(scene.convert("YCbCr"))).permute(2, 0, 1).float()
    score = cue(pixels, torch.tensor([TIGHT, INSIDE, ACROSS, ELSEWHERE]))
    assert score[0] > score[1:].max()


def test_straddling_counts_the_smaller_part_of_each_cut_superpixel():
    segments = (torch.arange(4) >= 2).long().expand(4, 4)  # a left half and a right half
    windows = torch.tensor([[0, 0, 2, 4], [0, 0, 3, 4], [0, 0, 2, 3], [1, 1, 3, 3]])
    assert objectness.straddling(segments, windows).tolist() == pytest.approx([1, 2 / 3, 2 / 3, 0])


def test_the_first_proposal_is_the_object_at_any_shape(scene):
    image = scene.resize((400, 150))
    record = Objectness(20).propose(image)
    assert (record["boxes"][0] * CELLS).tolist() == pytest.approx(TIGHT, abs=STRIDE + 1e-4)
    assert len(record["boxes"]) == 20 and record["saliency"][0] == 1
    assert (record["saliency"].diff() <= 0).all()
    assert box_iou(record["boxes"], record["boxes"]).triu(1).max() <= 0.7 + 1e-6
    restored = _unpack(pack({"proposals": Objectness(20)})["proposals"], torch.float32)
    assert torch.equal(restored.propose(image)["boxes"], record["boxes"])


def test_a_black_pixel_still_has_proposals():
    record = Objectness().propose(Image.new("RGB", (1, 1)))
    assert len(record["boxes"]) == 100 and record["saliency"].isfinite().all()
