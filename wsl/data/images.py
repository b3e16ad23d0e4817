"""Opening images."""

import io
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from wsl.core.collection import Photo
from wsl.core.errors import WslError
from wsl.core.files import digest

SKETCH = 4
AnyImage = str | Path | Image.Image | np.ndarray | Tensor
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def upright_rgb(image: Image.Image) -> Image.Image:
    """The image as a viewer shows it: rotated by its EXIF tag, 8 bits, transparency on white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values at 255
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def open_image(path: Path | str) -> Image.Image:
    try:
        with Image.open(path) as image:
            return upright_rgb(image)
    except UNREADABLE as error:
        raise WslError(f"{path}: cannot be read as an image ({error}).") from error


def is_one_image(value: object) -> bool:
    if isinstance(value, Tensor | np.ndarray):
        return value.ndim < 4
    return isinstance(value, str | Path | Image.Image)


def as_image(value: AnyImage) -> Image.Image:
    """Arrays and tensors may have their channels first or last, and hold bytes or [0, 1]."""
    if isinstance(value, str | Path):
        return open_image(value)
    if isinstance(value, Image.Image):
        return upright_rgb(value)
    if not isinstance(value, Tensor | np.ndarray):
        raise WslError(f"An image is a path, a PIL image, an array or a tensor, not {type(value)}.")
    pixels = value
    if isinstance(pixels, Tensor):
        pixels = (pixels.float() if pixels.is_floating_point() else pixels).numpy(force=True)
    pixels = np.atleast_3d(pixels)
    first, last = (pixels.shape[axis] in (1, 3, 4) and value.ndim == 3 for axis in (0, -1))
    if first and (isinstance(value, Tensor) or not last):
        pixels = pixels.transpose(1, 2, 0)
    if value.ndim not in (2, 3) or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise WslError(f"An image needs 1, 3 or 4 channels. This one is {tuple(value.shape)}.")
    white = {"f": 1, "b": 1}.get(pixels.dtype.kind, 65535 if pixels.dtype == np.uint16 else 255)
    if not -0.01 * white <= pixels.min() <= pixels.max() <= 1.01 * white:
        raise WslError(
            f"An image of {pixels.dtype} must lie in [0, {white}], and this one spans "
            f"[{pixels.min():g}, {pixels.max():g}]. Do not normalise it: the model does."
        )
    if pixels.dtype != np.uint8:
        pixels = (pixels.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)
    return upright_rgb(Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels))


def open_photo(photo: Photo) -> Image.Image:
    """Refuses a file that has changed, whose features would be stored under its old digest."""
    content = photo.path.read_bytes()
    if digest(content) != photo.digest:
        raise WslError(f"{photo.path} changed during the run. Run the command again.")
    return upright_rgb(Image.open(io.BytesIO(content)))


def open_small(photo: Photo, side: int) -> Image.Image:
    """Upright, and at most `side` pixels long."""
    with Image.open(photo.path) as image:
        image.draft(None, (side * 3 // 4, side * 3 // 4))
        small = upright_rgb(image)
    small.thumbnail((side, side), Image.Resampling.BILINEAR)
    return small


def describe_image(name: str, path: Path) -> Photo:
    """Decodes the whole file, so that a damaged one is found before the long work starts."""
    with Image.open(path) as image:
        width, height = image.size
        image.draft(None, (4 * SKETCH, 4 * SKETCH))  # a JPEG is then decoded at a smaller size
        image.load()
        if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            width, height = height, width
        sketch = upright_rgb(image).resize((SKETCH, SKETCH), Image.Resampling.BOX).tobytes()
    return Photo(0, name, path.absolute(), width, height, digest(path.read_bytes()), sketch=sketch)
