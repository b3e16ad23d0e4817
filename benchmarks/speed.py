"""Time each feature, by command and from Python, beside a peer or a floor.

    python benchmarks/speed.py VOC2007 runs/speed --captions captions.csv --videos videos.csv

It prints a Markdown table. The inputs are made from VOC's photos, and kept in `out`. Times are the
CPU's, of one thread on one core, so other work on the machine changes them little. `--wall` uses
all cores and the clock. The parts for captions and video features need their tables, and RF-DETR
and SAHI are timed where they are installed.
"""

import argparse
import json
import logging
import os
import tempfile
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import edge
import numpy as np
import peers
import speed_inputs
import torch
from harness import config, source_of
from PIL import Image
from speed_bench import DTYPE, HEADER, ROOT, Bench, python
from speed_inputs import files

import wsl
from wsl.data.readers.table import read_table
from wsl.data.results import read_results
from wsl.data.source import assemble
from wsl.data.views import as_photo
from wsl.detectors.cascade.layout import Layout
from wsl.engine.devices import CPU
from wsl.evaluation.metrics import score_boxes
from wsl.evaluation.precision import coco_ap
from wsl.jobs.session import make_run
from wsl.jobs.train import train
from wsl.mining.regions import region_extraction
from wsl.outputs.report import Report
from wsl.regions import sam
from wsl.regions.segmenter import segmenter_for
from wsl.text.tagger import make_tagger, words

TABLE_ROWS, FRAMES = 100_000, 24
SHORT_RUN = "objects.photos=0 collages.least=4 detector.rounds=1 detector.least_steps=0"


def start(bench: Bench) -> None:
    floor = {"`import hydra`": bench.clock(python, "-c", "import hydra")}
    bench.row("`--help` | command", bench.clock(python, ROOT / "train.py", "--help"), floor, 3)
    failing = partial(python, ROOT / "train.py", fails=True)
    bench.row("A bad key | command", bench.clock(failing, "detector.epoch=3"), floor, 3)


def table(bench: Bench) -> None:
    """Only the first reading decodes the photos, so its peer does that too."""
    file = bench.kept("table", partial(speed_inputs.table, count=TABLE_ROWS)) / "labels.csv"
    title = f"A table of {TABLE_ROWS:,} photos"
    peer = {"pandas and Pillow": bench.clock(peers.pandas_labels, file, "decode")}
    with tempfile.TemporaryDirectory(dir=bench.scratch) as cache:
        ours = bench.clock(lambda: assemble(read_table(file), cache=Path(cache)))
        bench.row(f"{title}, first read | Python", ours, peer, 1)
        peer = {"pandas": bench.clock(peers.pandas_labels, file)}
        bench.row(f"{title}, read again | Python", ours, peer, 1)
        line = "train.py data=table dry_run=true"
        ours = bench.command(line, f"data.path={file}", f"cache={cache}")
        peer = {"pandas": bench.script(peers.pandas_labels, file)}
        bench.row(f"{title}, dry run | command", ours, peer, 1)


def extract(bench: Bench) -> None:
    """From files to an empty store, with the weights loaded already."""

    def stage(name: str, folder: Path, *settings: str, most: int | None = None) -> float:
        common = ["experiment=negative_mining", "data=folder", "device=cpu"]
        given = config("train", bench.fresh(), folder, *common, f"cache={bench.fresh()}", *settings)
        photos = source_of(given).collection.photos[:most]
        extraction = region_extraction(make_run(given), photos, given.experiment)
        extractor = extraction.extractors[name]
        for needed in extractor.needs:
            extraction[needed]
        extractor.prepare()
        extractor.prepare = lambda: None  # type: ignore[method-assign]
        return bench.clock(extraction.__getitem__, name)()

    large = bench.kept("mosaics", partial(speed_inputs.mosaics, bench.voc, count=4))
    for name, folder in (("8 photos", bench.photos(8)), ("4 of 12 MP", large)):
        peer = {"A timm loop": bench.clock(peers.timm_loop, bench.backbone, files(folder))}
        bench.row(f"Tokens, {name} | Python", partial(stage, "tokens", folder), peer)
    fc7 = partial(stage, "features", bench.photos(8), "features=fc7")
    peer = {"Crop and warp, scaled from 1": lambda: 8 * fc7("features.pooling=crop", most=1)}
    bench.row("fc7 of 100 regions, 8 photos | Python", fc7, peer, 1)


def predict(bench: Bench) -> None:
    run, folder = bench.detector(), bench.photos(8)
    model, photos = wsl.load(run, "cpu"), files(folder)
    model.predict(photos[0])
    bare = bench.clock(peers.bare_backbone, peers.backbone(DTYPE), speed_inputs.SIDE, len(photos))
    others = {"Bare backbone": bare}
    if find_spec("rfdetr"):
        peers.rfdetr_loop(photos[:1], nano := peers.rfdetr_nano())
        others["RF-DETR Nano"] = bench.clock(peers.rfdetr_loop, photos, nano)
    bench.row("Predicting, 8 photos | Python", bench.clock(model.predict, photos), others)
    if find_spec("rfdetr"):
        student = edge.untrained().eval()
        student.layout = Layout((peers.NANO_SIDE, peers.NANO_SIDE))
        ours, peer = bench.clock(student.predict, photos), {"RF-DETR Nano": others["RF-DETR Nano"]}
        bench.row("The edge detector, 8 photos | Python", ours, peer)
    if find_spec("rfdetr") and not bench.headline:
        ours = bench.command("predict.py", f"run={run}", f"data.path={folder}", cold=True)
        peer = {"RF-DETR Nano": bench.script(peers.rfdetr_folder, folder)}
        bench.row("Predicting, 8 photos | command", ours, peer, 1)


def onnx(bench: Bench) -> None:
    """RF-DETR's graph is the bare network. Ours also scales the photo and suppresses boxes."""
    model, threads = wsl.load(bench.detector(), "cpu"), torch.get_num_threads()
    file = bench.kept("onnx", lambda folder: model.export(folder / "model.onnx")) / "model.onnx"
    images = [np.array(Image.open(photo)) for photo in files(bench.photos(8))]

    def run(session: Any, inputs: list[Any]) -> None:
        for one in inputs:
            session.run(None, {session.get_inputs()[0].name: one})

    others = {"`model.predict`": bench.clock(model.predict, images)}
    if find_spec("rfdetr"):
        folder = bench.kept("rfdetr", lambda to: peers.rfdetr_nano().export(str(to), verbose=False))
        nano = peers.onnx_session(next(folder.glob("*.onnx")), threads)
        planes = np.random.default_rng(0).random((8, *nano.get_inputs()[0].shape), np.float32)
        others["RF-DETR Nano's ONNX"] = bench.clock(run, nano, list(planes))
    ours = bench.clock(run, peers.onnx_session(file, threads), images)
    bench.row("ONNX Runtime, 8 photos | Python", ours, others)
    if not bench.headline:
        ours = bench.clock(model.export, bench.scratch / "model.onnx")
        floor = bench.clock(peers.export_backbone, bench.backbone, bench.scratch / "bare.onnx")
        bench.row("Exporting to ONNX | Python", ours, {"Exporting the bare backbone": floor}, 1)


def tiles(bench: Bench) -> None:
    run = bench.detector(tiled=True)
    folder = bench.kept("mosaic", partial(speed_inputs.mosaics, bench.voc, count=1, across=2))
    model: Any = wsl.load(run, "cpu")
    (photo,), side = files(folder), model.layout.tile
    count = len(model.layout.views(as_photo(photo, 0)))
    title = f"1000 × 750 px in {count} tiles"
    others = {"Bare backbone": bench.clock(peers.bare_backbone, peers.backbone(DTYPE), side, count)}
    sliced = find_spec("sahi") and find_spec("rfdetr")
    if sliced:
        peers.rfdetr_loop([photo], nano := peers.rfdetr_nano(side))
        import_module("sahi.predict")
        others["SAHI with RF-DETR Nano"] = bench.clock(peers.sahi_tiles, photo, side, nano)
    bench.row(f"{title} | Python", bench.clock(model.predict, photo), others, 1)
    if sliced and not bench.headline:
        ours = bench.command("predict.py", f"run={run}", f"data.path={photo}", cold=True)
        others = {"SAHI with RF-DETR Nano": bench.script(peers.sahi_tiles, photo, side)}
        bench.row(f"{title} | command", ours, others, 1)


def masks(bench: Bench) -> None:
    """transformers runs SAM at 1,024 px, and wsl at 512."""
    voc = speed_inputs.voc_subset(bench.voc, bench.fresh(), "test", 2)
    source = source_of(config("eval", bench.fresh(), voc, "data=voc", "data.split=test"))
    photos, truth = source.collection.photos, source.truth
    assert truth is not None
    boxes = [truth.box[rows] for rows in truth.rows_by_image(len(photos))]
    prompts = {str(photo.path): own.tolist() for photo, own in zip(photos, boxes, strict=True)}
    ours = bench.clock(segmenter_for(CPU, DTYPE).segment, photos, boxes)
    peer = {"transformers' SAM 2": bench.clock(peers.sam_masks, prompts, peers.sam(sam.WEIGHTS))}
    bench.row(f"Masks of {len(truth)} boxes, 2 photos | Python", ours, peer, 1)
    if not bench.headline:  # an untrained detector's best few boxes will do as prompts
        photo, run = photos[0].path, bench.detector()
        (found,) = wsl.load(run, "cpu").predict(photo, 0)
        given = f"run={run}", f"data.path={photo}", f"threshold={found['scores'][3:5].mean()}"
        prompt = json.dumps({str(photo): found["boxes"][:4].tolist()})
        peer = {"transformers' SAM 2 alone": bench.script(peers.sam_script, prompt, sam.WEIGHTS)}
        ours = bench.command("predict.py masks=true", *given)
        bench.row("4 boxes and their masks, 1 photo | command", ours, peer, 1)


def video(bench: Bench) -> None:
    """Both write a drawn copy. The loop draws nothing, since the detector is untrained."""
    clip = bench.kept("clip", partial(speed_inputs.pan, bench.voc, count=FRAMES)) / "clip.mp4"
    run, title = bench.detector(), f"{FRAMES} frames of 1080p"
    model, frames = wsl.load(run, "cpu"), list(peers.frames(clip))

    def job() -> None:
        wsl.predict(run, clip, out=bench.fresh(), cache=bench.cache, device="cpu")

    others = {"`model.predict` on decoded frames": bench.clock(model.predict, frames)}
    loop = bench.clock(peers.video_loop, clip, bench.scratch / "copy.mp4", model.predict)
    bench.row(f"{title} | Python", bench.clock(job), others | {"A PyAV loop around it": loop}, 1)
    if find_spec("rfdetr") and not bench.headline:
        ours = bench.command("predict.py", f"run={run}", f"data.path={clip}")
        script = bench.script(peers.video_loop, clip, bench.scratch / "copy.mp4")
        bench.row(f"{title} | command", ours, {"A PyAV loop around RF-DETR Nano": script}, 1)


def score(bench: Bench) -> None:
    """Ours gives VOC's metrics and COCO's, and pycocotools COCO's alone."""

    def from_python(file: Path, source: Any) -> None:
        found, classes = read_results(file, source.collection)
        score_boxes(found, source.truth, classes)
        coco_ap(found, source.truth, len(source.collection.photos))

    for count in (100,) if bench.headline else (100, 4952):
        source, data = _voc_test(bench, count)
        ours, *theirs = speed_inputs.for_scoring(source, bench.fresh())
        title, repeats = f"Scoring {count:,} photos", 3 if count == 100 else 1
        peer = {"pycocotools": bench.clock(peers.pycocotools_ap, *theirs)}
        bench.row(f"{title} | Python", bench.clock(from_python, ours, source), peer, repeats)
        peer = {"pycocotools": bench.script(peers.pycocotools_ap, *theirs)}
        if count == 100:
            peer["`import torch`"] = bench.clock(python, "-c", "import torch")
        line = bench.command("eval.py report=false", *data, f"results={ours}")
        bench.row(f"{title} | command", line, peer, repeats)


def report(bench: Bench) -> None:
    """A training run's also finds its evidence. Its time is what it adds to a finished run's."""
    source, data = _voc_test(bench, 100)
    page = Report("speed", source.collection, speed_inputs.guesses(source, 5), {}, {})
    photos, threads = [photo.path for photo in source.collection.photos], torch.get_num_threads()
    floor = {"Pillow's thumbnails": bench.clock(peers.thumbnails, photos, bench.fresh(), threads)}
    ours = bench.clock(lambda: page.write(bench.fresh()))
    bench.row("The report of 100 photos | Python", ours, floor, 3)
    if bench.headline:
        return
    given = [*data, *SHORT_RUN.split(), f"cache={bench.cache}", "device=cpu"]
    without, whole = (
        bench.clock(train, config("train", bench.out / "trained", None, *given, f"report={wanted}"))
        for wanted in (False, True)
    )
    whole()

    def added() -> float:
        return min(whole(), whole()) - min(without(), without())

    bench.row("A training run's report of 100 photos | Python", added, floor, 1)


def _voc_test(bench: Bench, count: int) -> tuple[Any, list[str]]:
    """The last photos of VOC test, and the settings that name them."""
    make = partial(speed_inputs.voc_subset, bench.voc, split="test", count=count)
    data = ["data=voc", "data.split=test", f"data.path={bench.kept(f'voc{count}', make)}"]
    return source_of(config("eval", bench.fresh(), None, *data, f"cache={bench.cache}")), data


def mine(bench: Bench) -> None:
    """Several calls in a row, since the first meets the other library's spinning threads."""
    for bags, regions, count, width in speed_inputs.SEARCHES:
        arrays = speed_inputs.histograms(bags, regions, count, width)
        name = f"{bags} × {regions} against {count:,} × {width:,}"
        share, calls = (10, 1) if count > 10_000 else (1, 9)
        for metric in ("l1", "l2"):
            given, some = (*arrays, metric), (arrays[0][: bags // share], arrays[1], metric)
            assert wsl.mine(*some)[0].tolist() == peers.faiss_picks(*some).tolist()
            label = "FAISS" + (f", scaled from {bags // share} bags" if share > 1 else "")
            peer = {label: bench.clock(peers.faiss_picks, *some, calls=calls, scale=share)}
            ours = bench.clock(wsl.mine, *given, calls=calls)
            bench.row(f"`mine`, {metric}, {name} | Python", ours, peer)


def captions(bench: Bench) -> None:
    texts = [text for entry in read_table(bench.captions).entries for text in entry.captions]
    tag = make_tagger("lexicon")
    floor = {"NLTK's tagger alone": bench.clock(lambda: [tag(words(text)) for text in texts])}
    ours = bench.clock(lambda: [wsl.parse_caption(text) for text in texts])
    bench.row(f"Parsing {len(texts):,} captions | Python", ours, floor)


def actions(bench: Bench) -> None:
    clips, length = speed_inputs.clips(bench.videos, bench.fresh(), 6)
    line = "train.py experiment=negative_mining_video data=video report=false"
    ours = bench.command(line, f"data.path={clips}", cold=True)
    bench.row("Mining actions in 6 clips | command", ours, {"Real time": lambda: length}, 1)


HEADLINE = (predict, onnx, tiles, masks, score, report)
PARTS = (*HEADLINE, video, table, start, extract, mine, captions, actions)


def use_one_core() -> None:
    """For this process and those that it starts."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    torch.set_num_threads(1)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--captions", type=Path, help="a table of captioned photos")
    parser.add_argument("--videos", type=Path, help="a table of six or more clips")
    parser.add_argument("--only", nargs="+", choices=parts)
    parser.add_argument("--headline", action="store_true", help="the main rows alone")
    parser.add_argument("--wall", action="store_true", help="all cores, on an idle machine")
    given = parser.parse_args()
    chosen = given.only or [part.__name__ for part in (HEADLINE if given.headline else PARTS)]
    logging.getLogger("wsl").setLevel(logging.ERROR)
    if not given.wall:
        use_one_core()
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        folders = (given.voc.absolute(), given.out.absolute(), Path(scratch))
        bench = Bench(*folders, given.wall, given.headline, given.captions, given.videos)
        for name in chosen:
            if {"captions": given.captions, "actions": given.videos}.get(name, True):
                parts[name](bench)


if __name__ == "__main__":
    main()
