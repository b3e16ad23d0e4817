"""The last stage of every command: the boxes as files, and the report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import torch

from wsl.core.boxes import Detections
from wsl.core.collection import Clip, Collection
from wsl.core.errors import WslError, check_choice
from wsl.core.evidence import Pick
from wsl.core.extras import check_installed
from wsl.core.masks import Segmented
from wsl.core.names import safe_stems
from wsl.core.threads import in_threads
from wsl.data.exported import record_boxes
from wsl.data.source import listed
from wsl.detectors.saved import EXPORTABLE, NOT_EXPORTABLE
from wsl.engine.run import Run
from wsl.outputs.clips import gif
from wsl.outputs.exports import FOLDERS, TABLES
from wsl.outputs.folders import whole_folder
from wsl.outputs.report import Report

if TYPE_CHECKING:  # scoring a file loads no network
    from wsl.detectors.model import Model

ONNX = "onnx"  # the one export that is of the model, and not of its boxes


def check_onnx(names: Sequence[str], kind: str | None) -> None:
    """`kind` is that of the model which the command has or will make, if any."""
    if ONNX in listed(names):
        if kind not in EXPORTABLE:
            raise WslError(NOT_EXPORTABLE)
        check_installed("onnx", "export=onnx", "onnx", "onnxscript")


def check_exports(names: Sequence[str], collection: Collection) -> None:
    for name in listed(names):
        check_choice("export", name, [*FOLDERS, ONNX])
        if name not in TABLES and not collection.stills:
            raise WslError(f"export={name} is for still images. Use export=[csv].")


def write_exports(
    run: Run,
    names: Sequence[str],
    found: Detections,
    collection: Collection,
    threshold: float | None = None,
    model: Model | None = None,
) -> None:
    """Of the boxes from `threshold` up. The cache keeps them, and all of `found` for the run's own
    file, so that either can be told from its corrections when it returns from a labelling tool."""
    record_boxes(run.cache, found, collection)
    if threshold is not None and listed(names):
        found = found[found.score >= threshold]
        record_boxes(run.cache, found, collection, threshold)
    for name in listed(names):
        with run.stage("export"), whole_folder(run.folder / "export" / name) as folder:
            if name != ONNX:
                FOLDERS[name](folder, found, collection)
            elif model is not None:
                model.export(folder / "model.onnx")


def with_masks(run: Run, found: Detections, collection: Collection) -> Segmented:
    from wsl.regions.segmenter import segmenter_for

    found, photos = found.by_image(), collection.photos
    boxes = [found.box[rows] for rows in found.rows_by_image(len(photos))]
    with run.stage("masks"):
        masks = segmenter_for(run.device, run.dtype).segment(photos, boxes, "Making masks")
    return Segmented(**vars(found), mask=torch.cat(masks))


def check_masks(wanted: bool, collection: Collection) -> None:
    if wanted and not collection.stills:
        raise WslError("masks=true is for still images.")
    if wanted:
        check_installed("masks", "masks=true", "transformers", "contourpy")


def write_report(run: Run, report: Report) -> None:
    with run.stage("report"):
        if isinstance(report.collection.photos[0], Clip):
            report = replace(report, clips=_write_clips(run, report.found, report.collection))
        report.write(run.folder / "report")


def _write_clips(run: Run, found: Detections, collection: Collection) -> dict[Pick, str]:
    """A GIF of each tag's best cuboid."""
    found = found[found.score.argsort(stable=True)]
    picks = zip(found.image.tolist(), found.label.tolist(), strict=True)
    best = dict(sorted(dict(zip(picks, found.box.tolist(), strict=True)).items()))
    stems = safe_stems(f"{collection.photos[i].path.stem}_{collection.classes[k]}" for i, k in best)
    with whole_folder(run.folder / "clips") as folder:

        def save(item: tuple[Pick, str]) -> None:
            pick, stem = item
            clip = cast(Clip, collection.photos[pick[0]])
            (folder / f"{stem}.gif").write_bytes(gif(clip, best[pick]))

        list(in_threads(save, list(zip(best, stems, strict=True)), "Drawing clips"))
    return {pick: f"clips/{stem}.gif" for pick, stem in zip(best, stems, strict=True)}
