"""Windows ranked by objectness (Alexe, Deselaers and Ferrari 2010), the prior of Siva et al. 2012.

It sees colours and edges, and no network's features. The original learns its parameters and a
naive Bayes rule from boxed images. Here Φ is the plain product of the four cues, and no number
was fitted to boxes.

A window is `x1 y1 x2 y2` in the cells of a square grid, which is laid over the whole image.
"""

from functools import cache

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter, gaussian_gradient_magnitude, uniform_filter
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, one_hot, pad
from torchvision.ops import box_area

from wsl.data.store import Record
from wsl.regions.extractor import Sample
from wsl.regions.proposals import Proposer

CELLS, CELL = 48, 4  # cells a side of the grid, and pixels a side of a cell
STRIDE, MIN_SIDE = 2, 4  # of windows, in cells
DRAWN = 4000  # windows that saliency draws, and the other cues judge
SCALES = (16, 24, 32, 48, 64)  # of the saliency maps, in pixels a side
SALIENT = 2.0  # times a map's mean
EDGE_SHARE = 0.1  # of the pixels, those with the steepest gradient, are edges
RING = 2.0  # a window's surroundings and its core have this many times its sides, or as few
SUPERPIXELS = 50
FLOOR = 1e-3  # added to each cue, so that one which is blind to an image leaves it to the others


class Objectness(Proposer):
    method = "objectness"

    def forward(self, sample: Sample) -> Record:
        return self.propose(sample.image(CELLS * CELL))

    def propose(self, image: Image.Image) -> Record:
        small = image.resize((CELLS * CELL, CELLS * CELL), Image.Resampling.BILINEAR)
        pixels = torch.from_numpy(np.array(small.convert("YCbCr"))).permute(2, 0, 1).float()
        salient = FLOOR + multiscale_saliency(pixels, all_windows())
        generator = torch.Generator().manual_seed(0)
        drawn = salient.multinomial(max(DRAWN, self.count), generator=generator)
        windows, score = all_windows()[drawn], salient[drawn]
        for cue in (colour_contrast, edge_density):
            score = score * (FLOOR + cue(pixels, windows))
        score = score * (FLOOR + straddling(superpixels(pixels), windows))
        boxes = windows / CELLS
        kept = self.best_apart(boxes, score, len(score))
        return {"boxes": boxes[kept], "saliency": score[kept] / score.max()}


@cache
def all_windows() -> Tensor:
    spans = torch.combinations(torch.arange(0, CELLS + 1, STRIDE))
    spans = spans[spans[:, 1] - spans[:, 0] >= MIN_SIDE]
    across, down = spans.repeat(len(spans), 1), spans.repeat_interleave(len(spans), dim=0)
    return torch.stack([across, down], dim=2).flatten(1)


def window_sums(grid: Tensor, windows: Tensor) -> Tensor:
    """The (windows, channels) sums of a (height, width, channels) grid."""
    table = pad(grid, (0, 0, 1, 0, 1, 0)).cumsum(0).cumsum(1)
    x1, y1, x2, y2 = windows.T
    return (table[y2, x2] - table[y1, x2] - table[y2, x1] + table[y1, x1]).clamp(min=0)


def multiscale_saliency(pixels: Tensor, windows: Tensor) -> Tensor:
    """MS: the share of the salient mass that a window holds, times how densely it holds it."""
    maps = torch.stack([_spectral_residual(pixels, side) for side in SCALES], dim=2)
    salient = maps > SALIENT * maps.mean(dim=(0, 1))
    mass = maps * salient / (maps * salient).sum(dim=(0, 1)).clamp(min=1e-12)
    density = window_sums(salient.float(), windows) / box_area(windows)[:, None]
    return (window_sums(mass, windows) * density).mean(dim=1)


def colour_contrast(pixels: Tensor, windows: Tensor) -> Tensor:
    """CC: the chi-square distance between the colours of a window and of its surroundings."""
    luma = (pixels[0] // 64).long()
    blue, red = ((pixels[1:] - 64) // 16).clamp(0, 7).long()  # photos seldom have more chroma
    _, colour = (64 * luma + 8 * blue + red).unique(return_inverse=True)
    counts = one_hot(colour).view(CELLS, CELL, CELLS, CELL, -1).sum(dim=(1, 3)).float()
    inside = window_sums(counts, windows)
    around = window_sums(counts, _scaled(windows, RING)) - inside
    p, q = (part / part.sum(dim=1, keepdim=True).clamp(min=1) for part in (inside, around))
    distance = ((p - q).square() / (p + q).clamp(min=1e-12)).sum(dim=1) / 2
    return distance * around.any(dim=1)  # the whole image has nothing to stand out from


def edge_density(pixels: Tensor, windows: Tensor) -> Tensor:
    """ED: the edges between a window's border and its core, over the core's perimeter."""
    gradient = torch.from_numpy(gaussian_gradient_magnitude(pixels[0].numpy(), 1.0))
    edges = avg_pool2d((gradient > gradient.quantile(1 - EDGE_SHARE)).float()[None], CELL)
    grid, core = edges.permute(1, 2, 0), _scaled(windows, 1 / RING)
    in_ring = (window_sums(grid, windows) - window_sums(grid, core))[:, 0]
    return in_ring / (2 * (core[:, 2:] - core[:, :2]).sum(dim=1))


def straddling(segments: Tensor, windows: Tensor) -> Tensor:
    """SS: 1, less the smaller part of each superpixel that the window's border cuts, by area."""
    members = one_hot(segments).float()
    inside = window_sums(members, windows)
    return 1 - inside.minimum(members.sum(dim=(0, 1)) - inside).sum(dim=1) / box_area(windows)


def superpixels(pixels: Tensor) -> Tensor:
    """Each cell's segment, from Ward's tree over the cells' colours."""
    from wsl.regions.merge_tree import ward_tree

    colours = avg_pool2d(pixels, CELL).flatten(1).T
    children, _ = ward_tree(torch.cdist(colours, colours).square().numpy(), CELLS)
    cells = len(colours)
    root = np.arange(2 * cells - SUPERPIXELS)
    for merge in reversed(range(cells - SUPERPIXELS)):
        root[children[merge]] = root[cells + merge]
    return torch.from_numpy(root[:cells]).unique(return_inverse=True)[1].view(CELLS, CELLS)


def _spectral_residual(pixels: Tensor, side: int) -> Tensor:
    """What is left of the image without its spectrum's smooth trend (Hou and Zhang 2007)."""
    spectrum = np.fft.fft2(interpolate(pixels[None], side, mode="area")[0].numpy())
    amplitude = np.log1p(np.abs(spectrum))
    trend = uniform_filter(amplitude, (1, 3, 3), mode="wrap")
    energy = np.abs(np.fft.ifft2(spectrum / np.exp(trend))) ** 2
    smooth = torch.from_numpy(gaussian_filter(energy.sum(axis=0), side / 32)).float()
    return interpolate(smooth[None, None], CELLS, mode="bilinear")[0, 0]


def _scaled(windows: Tensor, factor: float) -> Tensor:
    margin = ((windows[:, 2:] - windows[:, :2]) * (factor - 1) / 2).round().long()
    return (windows + torch.cat([-margin, margin], dim=1)).clamp(0, CELLS)
