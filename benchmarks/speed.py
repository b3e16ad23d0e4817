"""Time each feature, by command and from Python, on small and large inputs, beside a peer or floor.

    python benchmarks/speed.py VOC2007 runs/speed --captions captions.csv --videos videos.csv

It prints a Markdown table. The photos are those of VOC test, and mosaics of them for a camera's.
The first run also trains and evaluates on VOC, into `out`, for the parts that need a finished run.
`--only` chooses some parts; those for captions and video need their tables.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import speed_inputs
import torch
from harness import config, source_of
from speed_bench import DTYPE, HEADER, ROOT, Bench, clock, printed, python, row, seconds

import wsl
from wsl.data.readers.table import read_table
from wsl.data.results import read_results
from wsl.evaluation.metrics import score_boxes
from wsl.evaluation.precision import coco_ap
from wsl.jobs.evaluate import evaluate
from wsl.jobs.train import train
from wsl.text.tagger import make_tagger, words

FIRST_GUESS = "detector.rounds=0 heat.rounds=0 heat.peaks=false report=false"
FIRST_MINE = """
import sys, time, numpy, torch, wsl
bags, negatives = numpy.load(sys.argv[1]).values()
start = time.perf_counter()
wsl.mine(bags, negatives, sys.argv[2])
print(time.perf_counter() - start)
"""


def start(bench: Bench) -> None:
    floor = {"`import hydra`": clock(python, "-c", "import hydra")}
    for script in ("train.py", "eval.py", "predict.py"):
        row(f"`{script} --help` | command |", clock(python, ROOT / script, "--help"), floor, 3)
    failing = partial(python, ROOT / "train.py", fails=True)
    row("A bad key | command |", clock(failing, "detector.epoch=3"), floor, 3)
    row("A bad path | command |", clock(failing, "data=table", "data.path=nowhere"), floor, 3)


def extract(bench: Bench) -> None:
    plain = peers.backbone(torch.float32)
    for name, folder in bench.photos.items():
        files = speed_inputs.files(folder)
        loop = clock(peers.timm_loop, plain, files[:16], scale=len(files) / len(files[:16]))
        others = {"Bare backbone": bench.bare_backbone(folder), "fp32 timm loop": loop}
        row(f"Tokens | Python | {name}", partial(bench.extraction, "tokens", folder), others, 3)
        ours = bench.stages("tokens", f"train.py data=folder {FIRST_GUESS}", folder, cold=True)
        row(f"Tokens | command | {name}", ours, others)


def fc7(bench: Bench) -> None:
    """Crop-and-warp gets four photos, and its time is scaled."""
    features = partial(bench.extraction, "features")
    warped = features(bench.photos["8 photos"], "features=fc7", "features.pooling=crop", most=4) / 4
    line = "train.py data=folder experiment=negative_mining features=fc7 report=false"
    for name, folder in bench.photos.items():
        peer = {"Crop and warp": partial(float, warped * len(speed_inputs.files(folder)))}
        row(f"fc7 | Python | {name}", partial(features, folder, "features=fc7"), peer, 1)
        row(f"fc7 | command | {name}", bench.stages("features", line, folder, cold=True), peer, 1)


def predict(bench: Bench) -> None:
    model, one = wsl.load(bench.model, "cpu"), speed_inputs.photos(bench.voc, bench.fresh(), 1)
    model.predict(speed_inputs.files(one) * 2)
    for name, folder in ({"1 photo": one} | bench.photos).items():
        ours = clock(model.predict, speed_inputs.files(folder))
        row(f"`predict` | Python | {name}", ours, {"Bare backbone": bench.bare_backbone(folder)}, 3)
        script = clock(python, peers.__file__, "backbone", folder, str(DTYPE).split(".")[1])
        ours = bench.stages("wall", f"predict.py \"run='{bench.model}'\"", folder, cold=True)
        row(f"`predict` | command | {name}", ours, {"Bare backbone, as a script": script})


def rerun(bench: Bench) -> None:
    """Tags has nothing left to do but an export. Negative mining is timed up to its scorers."""
    floor = {"Importing timm and Lightning": clock(python, "-c", "import timm, pytorch_lightning")}
    tags = "data=voc objects.photos=0 report=false export=csv device=cpu"
    mining = "data=voc report=false experiment=negative_mining data.classes=car"

    def until_mining(data: Path) -> float:
        metrics = bench.command(f"train.py {mining}", data)
        return seconds(metrics, "wall") - seconds(metrics, "mining evaluation")

    for name, (data, out) in bench.runs.items():
        ours = bench.stages("wall", f"train.py {tags}", data, out=out)
        row(f"Rerun, tags | command | {name}", ours, floor)
        ours = clock(train, config("train", out, data, *tags.split()))
        row(f"Rerun, tags | Python | {name}", ours, floor)
        row(f"Rerun, negative mining | command | {name}", partial(until_mining, data), floor, 3)


def mine(bench: Bench) -> None:
    """Several calls in a row, since the first meets the other library's spinning threads."""
    for size, (bags, regions, count, width) in speed_inputs.SEARCHES.items():
        arrays = speed_inputs.histograms(bags, regions, count, width)
        name = f"{bags} × {regions} against {count:,} × {width:,}"
        calls, repeats = (1, 1) if size == "large" else (9, 3)
        np.savez(file := bench.scratch / "arrays.npz", *arrays)
        for metric in ("l1", "l2", "cosine"):
            given = (*arrays, metric)
            assert wsl.mine(*given)[0].tolist() == peers.faiss_picks(*given).tolist()
            peer = {"FAISS": clock(peers.faiss_picks, *given, calls=calls)}
            ours = clock(wsl.mine, *given, calls=calls)
            row(f"`mine`, {metric} | Python | {name}", ours, peer, repeats)
            if size == "small":
                peer = {"FAISS": printed(peers.__file__, "faiss", file, metric)}
                ours = printed("-c", FIRST_MINE, file, metric)
                row(f"`mine`, {metric} | Python, first call | {name}", ours, peer)


def score(bench: Bench) -> None:
    test, results = "data=voc data.split=test report=false", bench.out / "test/detections.json"
    if not results.exists():
        bench.command(f"eval.py {test} \"run='{bench.model}'\"", bench.voc, results.parent)

    def from_python(file: Path, source: Any) -> None:
        found, classes = read_results(file, source.collection)
        score_boxes(found, source.truth, classes)
        coco_ap(found, source.truth, len(source.collection.photos))

    small = speed_inputs.voc_subset(bench.voc, bench.fresh(), "test", 100)
    for name, data in (("100 photos", small), ("VOC test", bench.voc)):
        out = bench.fresh()
        evaluate(cfg := config("eval", out, data, *test.split(), f"results='{results}'"))
        source, own = source_of(cfg), out / "detections.json"
        files = speed_inputs.for_pycocotools(source, own, bench.fresh())
        peer = {"pycocotools": clock(peers.pycocotools_ap, *files)}
        row(f"Scoring | Python | {name}", clock(from_python, own, source), peer)
        peer = {"pycocotools, as a script": clock(python, peers.__file__, "pycocotools", *files)}
        for through, cold in (("command", False), ("command, empty cache", True)):
            ours = bench.stages("wall", f"eval.py {test} \"results='{own}'\"", data, cold=cold)
            row(f"Scoring | {through} | {name}", ours, peer)


def report(bench: Bench) -> None:
    for name, (data, out) in bench.runs.items():
        files, threads = speed_inputs.voc_files(data, "trainval"), torch.get_num_threads()
        floor = {"Pillow's thumbnails": clock(peers.thumbnails, files, bench.fresh(), threads)}
        ours = bench.stages("report", "train.py data=voc objects.photos=0", data, out=out)
        row(f"Report | command | {name}", ours, floor, 1)
        floor = {"Copying the photos": clock(peers.copies, files, bench.fresh())}
        line = "train.py data=voc objects.photos=0 report=false export=yolo"
        ours = bench.stages("export", line, data, out=out)
        row(f"Export to YOLO | command | {name}", ours, floor, 1)
        shutil.rmtree(out / "export")


def captions(bench: Bench) -> None:
    texts = [text for entry in read_table(bench.captions).entries for text in entry.captions]
    tag = make_tagger("lexicon")
    for some in (texts[-100:], texts):
        floor = {"NLTK's tagger alone": clock(lambda s: [tag(words(text)) for text in s], some)}
        ours = clock(lambda s: [wsl.parse_caption(text) for text in s], some)
        row(f"Parsing | Python | {len(some):,} captions", ours, floor)
    line = f"train.py experiment=captions data=table data.classes=dog {FIRST_GUESS}"
    ours = bench.stages(
        "parsing", f"{line} concepts.doubt=false concepts.least_ap=0", bench.captions
    )
    row(f"Parsing | command | {len(texts):,} captions", ours, floor, 1)


def video(bench: Bench) -> None:
    line = "train.py experiment=negative_mining_video data=video report=false"
    for count in (6, 30):
        table, length = speed_inputs.clips(bench.videos, bench.fresh(), count)
        ours = bench.stages("points people proposals features", line, table, cold=True)
        floor = {"Real time": partial(float, length)}
        row(f"Video features | command | {count} clips", ours, floor, 1)


def main() -> None:
    every = (start, extract, fc7, predict, rerun, mine, score, report, captions, video)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--captions", type=Path, help="a table of captioned photos, with dogs")
    parser.add_argument("--videos", type=Path, help="a table of 30 or more clips")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        folders = (given.voc.absolute(), given.out, Path(scratch))
        bench = Bench(*folders, given.captions, given.videos)
        for name in given.only:
            if {"captions": given.captions, "video": given.videos}.get(name, True):
                parts[name](bench)


if __name__ == "__main__":
    main()
