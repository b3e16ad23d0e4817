"""Peers and floors: what a user would write without wsl. Nothing here imports it.

As a script, it calls the function that its first argument names, to set beside a command.
"""

import contextlib
import hashlib
import io
import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

BACKBONE = "vit_small_patch14_reg4_dinov2.lvd142m"
SIZE, NANO_SIDE = 388, 384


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


def bare_backbone(model: Any, side: int, count: int) -> None:
    """The network alone, on tensors in memory, in the fastest way that we know on a CPU: one image
    a core, and plain attention in bfloat16."""
    import torch

    dtype, threads = next(model.parameters()).dtype, torch.get_num_threads()
    for block in model.blocks:
        block.attn.fused_attn = dtype != torch.bfloat16

    def one(_: int) -> None:
        torch.set_num_threads(1 if count > 1 else threads)
        with torch.no_grad():
            model.forward_features(torch.ones(1, 3, side, side, dtype=dtype))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(one, range(count)))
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


def pycocotools_ap(truth: str | Path, results: str | Path) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        true = COCO(truth)
        scorer = COCOeval(true, true.loadRes(str(results)), "bbox")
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


def pandas_labels(table: str | Path, decode: str = "") -> Any:
    """A column for each tag, of the rows whose photos exist, or with `decode` can be read."""
    import pandas as pd
    from PIL import Image

    def check(name: str) -> object:
        file = Path(table).parent / name
        if not decode:
            return file.is_file()
        Image.open(io.BytesIO(content := file.read_bytes())).load()
        return hashlib.sha256(content).digest()

    rows = pd.read_csv(table, keep_default_na=False)
    return rows["tags"].str.get_dummies(";")[rows["image"].map(check).astype(bool)]


def rfdetr_nano(side: int = NANO_SIDE) -> Any:
    """With random weights. Its windows need a side that 32 divides."""
    import rfdetr

    logging.getLogger("rf-detr").setLevel(logging.ERROR)
    return rfdetr.RFDETRNano(pretrain_weights=None, device="cpu", resolution=side // 32 * 32)


def rfdetr_loop(files: Sequence[Path], model: Any) -> None:
    for file in files:
        model.predict(str(file))


def rfdetr_folder(folder: str) -> None:
    rfdetr_loop(sorted(Path(folder).rglob("*.jpg")), rfdetr_nano())


def sahi_tiles(photo: str | Path, side: int | str, model: Any = None) -> None:
    """SAHI's tiles, which overlap by a fifth as wsl's do, and its pass over the whole photo."""
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    names = {number: str(number) for number in range(91)}
    detector = AutoDetectionModel.from_pretrained(
        "roboflow",
        model=model or rfdetr_nano(int(side)),
        confidence_threshold=0.5,
        category_mapping=names,
        device="cpu",
    )
    get_sliced_prediction(str(photo), detector, int(side), int(side), verbose=0)


def onnx_session(file: Path, threads: int = 1) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Random weights can give denormal numbers, which would slow the peer.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def export_backbone(model: Any, file: Path) -> None:
    import torch

    side = model.pretrained_cfg["input_size"][-1]
    torch.onnx.export(model, (torch.ones(1, 3, side, side),), file, verbose=False)


def sam(weights: str) -> tuple[Any, Any]:
    from transformers import Sam2Model, Sam2Processor

    return Sam2Processor.from_pretrained(weights), Sam2Model.from_pretrained(weights).eval()


def sam_masks(prompts: Mapping[str, list[list[float]]], parts: tuple[Any, Any]) -> None:
    """The masks of each photo's boxes, as transformers' manual makes them."""
    import torch
    from PIL import Image

    processor, model = parts
    for file, boxes in prompts.items():
        inputs = processor(
            Image.open(file).convert("RGB"), input_boxes=[boxes], return_tensors="pt"
        )
        with torch.no_grad():
            masks = model(**inputs, multimask_output=False).pred_masks
        processor.post_process_masks(masks, inputs["original_sizes"])


def sam_script(prompts: str, weights: str) -> None:
    sam_masks(json.loads(prompts), sam(weights))


def frames(clip: str | Path) -> Iterator[Any]:
    import av

    with av.open(str(clip)) as container:
        yield from (frame.to_image() for frame in container.decode(video=0))


def video_loop(
    clip: str | Path, copy: str | Path, predict: Callable[[Any], Any] | None = None
) -> None:
    """Detect in each frame, and encode it at wsl's size and quality."""
    import av

    predict = predict or rfdetr_nano().predict
    with av.open(str(copy), "w") as container:
        options = {"preset": "veryfast", "crf": "21"}
        stream = container.add_stream("h264", 24, options, width=1600, height=900)
        for image in frames(clip):
            predict(image)
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
