"""Other tools' proposals. Each reader gives boxes in our convention, and any scores."""

import io
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

Scored = tuple[Any, Any]  # (regions, 4) boxes in pixels, and their scores or None
XYWH_ABS = 1  # in Detectron2's BoxMode


def _corners(boxes: Any, base: int, y_first: bool = False) -> Any:
    """From corners that count from `base` and include the last pixel."""
    boxes = np.asarray(boxes, np.float32)
    if boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4):
        raise ValueError(f"boxes have the shape {boxes.shape}, and need four columns")
    boxes = boxes.reshape(-1, 4)
    return (
        (boxes[:, [1, 0, 3, 2]] if y_first else boxes) - base + np.array([0, 0, 1, 1], np.float32)
    )


def mcg(file: Path) -> Scored:
    content = loadmat(file)
    return _corners(content["boxes"], 1, y_first=True), content["scores"].ravel()


def fast_rcnn(file: Path) -> Scored:
    return _corners(loadmat(file)["boxes"], 0), None


def objectness(file: Path) -> Scored:
    """MATLAB wrote these, so they count from 1."""
    lines = file.read_text(encoding="utf-8-sig").splitlines()
    rows = [re.split(r"[;,\s]+", line.strip(" ;,\t")) for line in lines if line.strip(" ;,\t")]
    table = np.array(rows, np.float32).reshape(len(rows), 5)
    return _corners(table[:, :4], 1), table[:, 4]


def selective_search(file: Path) -> dict[str, Scored] | list[Scored]:
    """By name if the file has `images`, and otherwise in the data set's order."""
    content = loadmat(file)
    if content["boxes"].dtype != object:
        raise ValueError("boxes should be a cell array, with a cell for each image")
    each = [(_corners(cell, 1, y_first=True), None) for cell in content["boxes"].ravel()]
    if "images" not in content:
        return each
    return dict(
        zip((str(np.ravel(name)[0]) for name in content["images"].ravel()), each, strict=True)
    )


def detectron(file: Path) -> dict[str, Scored]:
    content = _unpickle(file)
    rows = zip(
        content.get("indexes", content.get("ids")), content["boxes"], content["scores"], strict=True
    )
    return {str(key): (_corners(boxes, 0), np.ravel(scores)) for key, boxes, scores in rows}


def detectron2(file: Path) -> dict[str, Scored]:
    content, result = _unpickle(file), {}
    if (mode := content.get("bbox_mode", 0)) not in (0, XYWH_ABS):
        raise ValueError(f"bbox_mode is {mode}, and only XYXY_ABS and XYWH_ABS are known")
    for key, boxes, scores in zip(
        content["ids"], content["boxes"], content["objectness_logits"], strict=True
    ):
        boxes = np.array(boxes, np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2] * (mode == XYWH_ABS)
        result[str(key)] = (boxes, np.ravel(scores))
    return result


FOR_EACH_IMAGE: dict[str, tuple[Callable[[Path], Scored], tuple[str, ...]]] = {
    "mcg": (mcg, (".mat",)),
    "fast_rcnn": (fast_rcnn, ("_boxes.mat", ".mat")),
    "objectness": (objectness, (".txt", ".csv")),
}
FOR_A_DATA_SET: dict[str, Callable[[Path], Any]] = {
    "selective_search": selective_search,
    "detectron": detectron,
    "detectron2": detectron2,
}


class _ArraysOnly(pickle.Unpickler):
    """A pickle can name any function to call. This one finds only what builds NumPy arrays."""

    NUMPY = {"ndarray", "dtype", "_reconstruct", "scalar", "_frombuffer"}
    MODULES = {"numpy", "numpy._core.multiarray", "numpy._core.numeric"}

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) == ("detectron2.structures.boxes", "BoxMode"):
            return int
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 holds bytes
            return lambda text, _: text.encode("latin1")
        if name == "bytes" and module in ("builtins", "__builtin__"):
            return lambda: b""
        if module in self.MODULES and name in self.NUMPY:
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it would run {module}.{name}, and only arrays are allowed")


def _unpickle(file: Path) -> Any:
    return _ArraysOnly(io.BytesIO(file.read_bytes()), encoding="latin1").load()
