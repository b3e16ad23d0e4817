import pytest
import torch
from PIL import Image

from wsl.core.boxes import Detections
from wsl.data.source import Entry, Listing, assemble

CLASSES = ["../x", "</script><script>alert(1)</script>", "=1+1", "no"]


@pytest.fixture
def results(tmp_path, noise_image):
    """Awkward names, and a photo that is stored on its side."""
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (48, 64)).save(tmp_path / "turned.jpg", exif=exif)
    names = ["a/1.png", "A/1.jpg", "é <b>&.png"]
    files = [noise_image(f"{n}{name[-4:]}", n) for n, name in enumerate(names)]
    pairs = zip([*names, "../turned.jpg"], [*files, tmp_path / "turned.jpg"], CLASSES, strict=True)
    collection = assemble(Listing("here", [Entry(n, f, {tag}) for n, f, tag in pairs])).collection
    box = torch.tensor(
        [[0.0, 0, 64, 48], [10, 4, 30, 40], [40, 20, 60, 30], [5, 6, 7, 8], [32, 0, 64, 24]]
    )
    image, label = torch.tensor([[0, 1, 1, 3, 3], [0, 1, 2, 0, 3]])
    return Detections(image, label, box, torch.tensor([0.9, 0.8, 0.7, 0.25, 0.1])), collection
