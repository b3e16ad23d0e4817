"""Peers and floors: what a user would write without wsl. Nothing here imports it.

As a script, each is a process of its own, to set beside a command.
"""

import contextlib
import io
import shutil
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"
SIZE = 388


def backbone(dtype: Any) -> Any:
    import timm

    model = timm.create_model(BACKBONE, pretrained=True, num_classes=0, dynamic_img_size=True)
    return model.eval().to(dtype)


def shape(file: Path) -> tuple[int, int]:
    """The width and height at which wsl shows a photo to the backbone."""
    from PIL import Image

    with Image.open(file) as image:
        aspect = (image.width / image.height) ** 0.5
    return round(SIZE / 14 * aspect) * 14, round(SIZE / 14 / aspect) * 14


def bare_backbone(model: Any, shapes: Sequence[tuple[int, int]]) -> None:
    """The network alone, on tensors in memory, in the fastest way that we know on a CPU: one image
    a core, and plain attention in bfloat16."""
    import torch

    dtype, threads = next(model.parameters()).dtype, torch.get_num_threads()
    for block in model.blocks:
        block.attn.fused_attn = dtype != torch.bfloat16

    def one(size: tuple[int, int]) -> None:
        torch.set_num_threads(1 if len(shapes) > 1 else threads)
        with torch.no_grad():
            model.forward_features(torch.ones(1, 3, size[1], size[0], dtype=dtype))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(one, shapes))
    torch.set_num_threads(threads)


def timm_loop(model: Any, files: Sequence[Path]) -> None:
    """Open, scale, normalise and run each photo in turn, on all cores."""
    import torch
    from PIL import Image
    from torchvision.transforms.functional import normalize, to_tensor

    mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    with torch.no_grad():
        for file in files:
            image = Image.open(file).convert("RGB").resize(shape(file))
            model.forward_features(normalize(to_tensor(image), mean, std)[None])


def faiss_picks(bags: Any, negatives: Any, metric: str) -> Any:
    """`wsl.mine` by FAISS's flat index, from NumPy arrays."""
    import faiss

    regions = bags.reshape(-1, bags.shape[2])
    if metric == "cosine":
        regions, negatives = regions.copy(), negatives.copy()
        faiss.normalize_L2(regions)
        faiss.normalize_L2(negatives)
    code = {"l1": faiss.METRIC_L1, "l2": faiss.METRIC_L2, "cosine": faiss.METRIC_INNER_PRODUCT}
    index = faiss.IndexFlat(negatives.shape[1], code[metric])
    index.add(negatives)
    found = index.search(regions, 1)[0].reshape(bags.shape[:2])
    return (-found if metric == "cosine" else found).argmax(axis=1)


def pycocotools_ap(truth: str, results: str) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        true = COCO(truth)
        scorer = COCOeval(true, true.loadRes(results), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return float(scorer.stats[0])


def thumbnails(files: Sequence[Path], folder: Path, threads: int) -> None:
    from PIL import Image

    def save(file: Path) -> None:
        with Image.open(file) as image:
            image.thumbnail((320, 320))
            image.save(folder / file.name)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(save, files))


def copies(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        shutil.copy(file, folder)


def main(name: str, *arguments: str) -> None:
    if name == "pycocotools":
        pycocotools_ap(*arguments)
    elif name == "backbone":
        import torch

        shapes = [shape(file) for file in Path(arguments[0]).rglob("*.jpg")]
        bare_backbone(backbone(getattr(torch, arguments[1])), shapes)
    else:  # the first search of a process that has its arrays already, with FAISS's import
        import numpy as np

        bags, negatives = np.load(arguments[0]).values()
        start = time.perf_counter()
        faiss_picks(bags, negatives, arguments[1])
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
