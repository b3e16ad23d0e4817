"""The edge detector's time beside a peer's, and its accuracy beside its teacher's.

python benchmarks/edge.py speed yolo11n.onnx [RUN ...]
python benchmarks/edge.py accuracy DOMAINS runs/domains --sets cards --test

`speed` runs the files in turn, in ONNX Runtime on one thread. The peer is a bare network, without
scaling or suppression. Ours goes from a photo's bytes to final boxes. It times the given runs, and
an untrained detector at `edge.max_size`.

`accuracy` distils the cascades that `domains.py --conditions boxes` left in the same folder.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import torch
import yaml
from domains import score, scored_classes, splits
from harness import config, source_of

import wsl
from wsl.core.collection import ABSENT
from wsl.core.settings import updated
from wsl.detectors.cascade.distilling import distil
from wsl.detectors.cascade.head import Head
from wsl.detectors.cascade.layout import Layout
from wsl.detectors.cascade.model import CascadeOn, EdgeModel
from wsl.detectors.cascade.network import Cascade
from wsl.detectors.cascade.pyramid import Pyramid
from wsl.detectors.cascade.settings import EdgeSettings
from wsl.detectors.saved import FILE, THRESHOLD
from wsl.jobs.session import make_run
from wsl.outputs.tables import aligned

SIDE, CLASSES = 640, 80  # of the photo, and of the untrained detector: both as for the peer
WARM_UP, ROUNDS = 3, 40


def untrained() -> EdgeModel:
    settings = EdgeSettings()
    features = Pyramid(settings.backbone, settings.width, torch.float32)
    network = Cascade(features.channels, CLASSES, settings.width, EdgeModel.max_proposals)
    layout = Layout((settings.max_size, settings.max_size))
    return EdgeModel(features, [Head(list(map(str, range(CLASSES))), network, THRESHOLD)], layout)


def on_one_thread(file: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Random weights can give denormal numbers, which would slow the peer.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def speed(given: argparse.Namespace) -> None:
    photo = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
    peer, planes = on_one_thread(given.peer), photo.transpose(2, 0, 1)[None] / np.float32(255)
    inputs: dict[str, np.ndarray] = {peer.get_inputs()[0].name: np.ascontiguousarray(planes)}
    cases = {given.peer.name: (peer, inputs)}
    models = {"untrained": untrained()} | {str(run): wsl.load(run, "cpu") for run in given.runs}
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models.items():
            session = on_one_thread(model.export(Path(folder, "model.onnx")))
            assert isinstance(model, CascadeOn)  # no other kind exports
            width, height = model.layout.size
            cases[f"{name}, {width} x {height}"] = session, {"image": photo}
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(WARM_UP + ROUNDS):
        for name, (session, inputs) in cases.items():
            start = time.process_time()
            session.run(None, inputs)
            times[name].append(time.process_time() - start)
    medians = {name: 1000 * median(own[WARM_UP:]) for name, own in times.items()}
    rows = [[n, f"{ms:.1f}", f"{medians[given.peer.name] / ms:.2f}"] for n, ms in medians.items()]
    print(aligned(("model", "ms of CPU", "times as fast"), rows))


def accuracy(given: argparse.Namespace) -> None:
    settings, rows = updated(EdgeSettings(), given.edge), []
    for name in given.sets:
        folder = given.out / name
        files = splits(given.domains.resolve() / name, folder, given.test)
        jobs = [config("train", folder / "edge", file, "data=coco") for file in files]
        collection, scored = source_of(jobs[0]).collection, source_of(jobs[1])
        teacher, run = wsl.load(folder / "boxes"), make_run(jobs[0], jobs[0].seed)
        start = time.process_time()
        student = distil(run, collection.photos, teacher, settings, collection.labels == ABSENT)
        minutes = (time.process_time() - start) / 60
        run.write(FILE, student.to_bytes())
        theirs, ours = (
            score(model, scored, scored_classes(collection), folder / f"{model.kind}.png")
            for model in (teacher, student)
        )
        share = 100 * ours["AP50"] / theirs["AP50"]
        figures = (theirs["AP50"], ours["AP50"], share, ours["COCO AP"], ours["counted"], minutes)
        rows.append([name, "{} x {}".format(*student.layout.size), *(f"{n:.1f}" for n in figures)])
    header = ("set", "view", "teacher's AP50", "AP50", "share", "COCO AP", "counted", "CPU minutes")
    print(aligned(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    timing, scoring = commands.add_parser("speed"), commands.add_parser("accuracy")
    timing.set_defaults(work=speed)
    timing.add_argument("peer", type=Path, help=f"an ONNX file that takes (1, 3, {SIDE}, {SIDE})")
    timing.add_argument("runs", type=Path, nargs="*")
    scoring.set_defaults(work=accuracy)
    scoring.add_argument("domains", type=Path)
    scoring.add_argument("out", type=Path)
    scoring.add_argument("--sets", nargs="+", required=True)
    scoring.add_argument("--test", action="store_true", help="as it was for the teachers")
    scoring.add_argument("--edge", type=yaml.safe_load, default={}, help="YAML settings")
    given = parser.parse_args()
    given.work(given)


if __name__ == "__main__":
    main()
