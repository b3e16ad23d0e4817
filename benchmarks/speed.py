"""Time each feature, by command and from Python, on small and large inputs, beside a peer or floor.

    python benchmarks/speed.py VOC2007 runs/speed --captions captions.csv --videos videos.csv

It prints a Markdown table. The photos are those of VOC test, and mosaics of them for a camera's.
The first run also trains and evaluates on VOC, into `out`, for the parts that need a finished run.
`--only` chooses some parts; those for captions and video need their tables.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import speed_inputs
import torch
from harness import config, timed

import wsl
from wsl.core.compute import choose_dtype
from wsl.data.results import read_results
from wsl.data.table import read_table
from wsl.evaluation.metrics import score_boxes
from wsl.evaluation.precision import coco_ap
from wsl.pipelines.evaluate import evaluate
from wsl.pipelines.regions import region_extraction
from wsl.pipelines.run import Run
from wsl.pipelines.sources import read_source
from wsl.pipelines.train import train

ROOT = Path(__file__).parents[1]
DTYPE = choose_dtype("auto", torch.device("cpu"))
FIRST_GUESS = ("detector.rounds=0", "heat.rounds=0", "report=false")
FIRST_MINE = """
import sys, time, numpy, torch, wsl
bags, negatives = numpy.load(sys.argv[1]).values()
start = time.perf_counter()
wsl.mine(bags, negatives, sys.argv[2])
print(time.perf_counter() - start)
"""
Seconds = Callable[[], float]


def python(*arguments: object, fails: bool = False) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if bool(done.returncode) != fails:
        sys.exit(f"{arguments}\n{done.stderr}")
    return done.stdout


def clock(work: Callable[..., Any], *arguments: Any, **options: Any) -> Seconds:
    return lambda: timed(partial(work, *arguments, **options))[1]


def seconds(metrics: dict[str, float], *stages: str) -> float:
    return sum(metrics.get(f"seconds/{stage}", 0) for stage in stages)


def row(title: str, ours: Seconds, others: Mapping[str, Seconds], repeats: int = 2) -> None:
    """Each takes its turn, and its best time counts."""
    rounds = [[work() for work in (ours, *others.values())] for _ in range(repeats)]
    own, *theirs = np.min(rounds, axis=0)
    for name, time in zip(others, theirs, strict=True):
        print(f"| {title} | {own:.3g} | {name} | {time:.3g} | {time / own:.2f} |", flush=True)


class Parts:
    def __init__(self, voc: Path, out: Path, scratch: Path, options: argparse.Namespace) -> None:
        self.voc, self.out, self.scratch, self.options = voc, out, scratch, options

    def command(self, script: str, data: Path, *overrides: str, out: Path | None = None) -> Any:
        """Its metrics, with the whole process's time as the stage `wall`."""
        out = out or self.fresh()
        line = (ROOT / script, *overrides, f"data.path='{data}'", f"out='{out}'", "device=cpu")
        _, wall = timed(python, *line)
        return json.loads((out / "metrics.json").read_bytes()) | {"seconds/wall": wall}

    def stages(self, names: str, *command: Any, cold: bool = False, **options: Any) -> Seconds:
        """The time of some of a command's stages. `cold` gives it an empty cache."""

        def work() -> float:
            with tempfile.TemporaryDirectory(dir=self.scratch) as cache:
                more = [f"cache='{cache}'"] if cold else []
                return seconds(self.command(*command, *more, **options), *names.split())

        return work

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @cached_property
    def photos(self) -> dict[str, Path]:
        return {
            "8 photos": speed_inputs.photos(self.voc, self.fresh(), 8),
            "128 photos": speed_inputs.photos(self.voc, self.fresh(), 128),
            "32 of 12 MP": speed_inputs.mosaics(self.voc, self.fresh(), 32),
        }

    @cached_property
    def run(self) -> Path:
        self.command("train.py", self.voc, "data=voc", "report=false", out=self.out / "voc")
        return self.out / "voc"

    @cached_property
    def bare(self) -> Any:
        model = peers.backbone(DTYPE)
        peers.bare_backbone(model, [(448, 336)] * 2)
        return model

    def start(self) -> None:
        floor = {"`import hydra`": clock(python, "-c", "import hydra")}
        for script in ("train.py", "eval.py", "predict.py"):
            row(f"`{script} --help` | command |", clock(python, ROOT / script, "--help"), floor, 3)
        for title, bad in (("key", "detector.epoch=3"), ("path", "init=nowhere")):
            row(
                f"A bad {title} | command |",
                clock(python, ROOT / "train.py", bad, fails=True),
                floor,
                3,
            )
        row("`import wsl` | Python |", clock(python, "-c", "import wsl"), floor, 3)

    def extract(self) -> None:
        plain = peers.backbone(torch.float32)
        for name, folder in self.photos.items():
            files = speed_inputs.files(folder)
            others = {
                "Bare backbone": clock(peers.bare_backbone, self.bare, [*map(peers.shape, files)]),
                "fp32 timm loop": scaled(partial(peers.timm_loop, plain), files, 16),
            }
            row(f"Tokens | Python | {name}", partial(self.extracted, folder, "tokens"), others)
            ours = self.stages("tokens", "train.py", folder, "data=folder", *FIRST_GUESS, cold=True)
            row(f"Tokens | command | {name}", ours, others)

    def extracted(
        self, folder: Path, stage: str, *overrides: str, count: int | None = None
    ) -> float:
        """From files to an empty store, with the weights loaded already."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as cache:
            settings = ["experiment=negative_mining", "data=folder", "device=cpu", *overrides]
            run = Run(config("train", self.fresh(), folder, *settings, f"cache='{cache}'"))
            extraction = region_extraction(run, read_source(run).collection.photos[:count])
            extractor = extraction.extractors[stage]
            extractor.prepare()
            extractor.prepare = lambda: None  # type: ignore[method-assign]
            extraction[stage]
        return seconds(run.metrics, stage)

    def fc7(self) -> None:
        folder, settings = self.photos["8 photos"], ("features=fc7", "features.pooling=crop")
        warped = self.extracted(folder, "features", *settings, count=4) / 4
        for name, folder in self.photos.items():
            peer = {"Crop and warp": partial(float, warped * len(speed_inputs.files(folder)))}
            ours = partial(self.extracted, folder, "features", "features=fc7")
            row(f"fc7 | Python | {name}", ours, peer, 1)
            mining = ("data=folder", "experiment=negative_mining", "features=fc7", "report=false")
            row(
                f"fc7 | command | {name}",
                self.stages("features", "train.py", folder, *mining, cold=True),
                peer,
                1,
            )

    def predict(self) -> None:
        model = wsl.load(self.run, "cpu")
        model.predict(speed_inputs.files(self.photos["8 photos"])[:2])
        for name, folder in {
            "1 photo": speed_inputs.photos(self.voc, self.fresh(), 1),
            **self.photos,
        }.items():
            files, flat = speed_inputs.files(folder), self.fresh()
            for file in files:
                (flat / file.name).symlink_to(file)
            bare = clock(peers.bare_backbone, self.bare, [*map(peers.shape, files)])
            row(
                f"`predict` | Python | {name}", clock(model.predict, files), {"Bare backbone": bare}
            )
            script = clock(
                python, peers.__file__, "backbone", flat, str(DTYPE).removeprefix("torch.")
            )
            ours = self.stages("wall", "predict.py", flat, f"run='{self.run}'", cold=True)
            row(
                f"`predict`, with report and drawn images | command | {name}",
                ours,
                {"Bare backbone, as a script": script},
            )

    def rerun(self) -> None:
        """Tags has nothing left to do but an export. Negative mining gets another scorer."""
        floor = {
            "Importing timm and Lightning": clock(python, "-c", "import timm, pytorch_lightning")
        }
        small = speed_inputs.voc_subset(self.voc, self.fresh(), "trainval", 100)
        for name, voc, out in (
            ("100 photos", small, self.out / "small"),
            ("VOC trainval", self.voc, self.run),
        ):
            tags = ("data=voc", "report=false", "export=[csv]")
            self.command("train.py", voc, *tags, out=out)
            row(
                f"Rerun, tags | command | {name}",
                self.stages("wall", "train.py", voc, *tags, out=out),
                floor,
            )
            row(
                f"Rerun, tags | Python | {name}",
                clock(train, config("train", out, voc, *tags, "device=cpu")),
                floor,
            )
            mining = (
                "data=voc",
                "report=false",
                "experiment=negative_mining",
                "scorers=[saliency,misvm]",
                "data.classes=[car]",
            )
            self.command("train.py", voc, *mining)

            def until_mining(voc: Path = voc, mining: Sequence[str] = mining) -> float:
                metrics = self.command("train.py", voc, *mining)
                return seconds(metrics, "wall") - seconds(metrics, "mining", "evaluation")

            row(f"Rerun, negative mining | command | {name}", until_mining, floor)

    def mine(self) -> None:
        for bags, regions, count, width in speed_inputs.SEARCHES:
            arrays = speed_inputs.histograms(bags, regions, count, width)
            name = f"{bags} × {regions} against {count:,} × {width}"
            np.savez(file := self.scratch / "arrays.npz", *arrays)
            for metric in ("l1", "l2", "cosine"):
                ours = partial(wsl.mine, *arrays, metric)
                theirs = partial(peers.faiss_picks, *arrays, metric)
                assert ours()[0].tolist() == theirs().tolist()
                repeats = 1 if count > 10_000 else 3
                row(
                    f"`mine`, {metric} | Python | {name}",
                    in_a_row(ours, repeats**2),
                    {"FAISS": in_a_row(theirs, repeats**2)},
                    repeats,
                )
                if count == 2000:
                    first = partial(printed, "-c", FIRST_MINE, file, metric)
                    peer = {"FAISS": partial(printed, peers.__file__, "faiss", file, metric)}
                    row(f"`mine`, {metric} | Python, first call | {name}", first, peer)

    def score(self) -> None:
        test, results = (
            ("data=voc", "data.split=test", "report=false"),
            self.out / "test/detections.json",
        )
        if not results.exists():
            self.command("eval.py", self.voc, f"run='{self.run}'", *test, out=results.parent)
        small = speed_inputs.voc_subset(self.voc, self.fresh(), "test", 100)
        for name, voc in (("100 photos", small), ("VOC test", self.voc)):
            out = self.fresh()
            cfg = config("eval", out, voc, *test, f"results='{results}'")
            evaluate(cfg)
            source, own = read_source(Run(cfg)), out / "detections.json"
            files = speed_inputs.for_pycocotools(source, own, self.fresh())

            def from_python(source: Any = source, own: Path = own) -> None:
                found, classes = read_results(own, source.collection)
                score_boxes(found, source.truth, classes)
                coco_ap(found, source.truth, len(source.collection.photos))

            row(
                f"Scoring | Python | {name}",
                clock(from_python),
                {"pycocotools": clock(peers.pycocotools_ap, *files)},
            )
            peer = {
                "pycocotools, as a script": clock(python, peers.__file__, "pycocotools", *files)
            }
            for title, cold in (("Scoring", False), ("Scoring, files not checked before", True)):
                ours = self.stages("wall", "eval.py", voc, *test, f"results='{own}'", cold=cold)
                row(f"{title} | command | {name}", ours, peer)

    def report(self) -> None:
        small = speed_inputs.voc_subset(self.voc, self.fresh(), "trainval", 100)
        for name, voc, out in (
            ("100 photos", small, self.out / "small"),
            ("VOC trainval", self.voc, self.run),
        ):
            files, threads = speed_inputs.voc_files(voc, "trainval"), torch.get_num_threads()
            floor = {"Pillow's thumbnails": clock(peers.thumbnails, files, self.fresh(), threads)}
            ours = self.stages("report", "train.py", voc, "data=voc", out=out)
            row(f"Report | command | {name}", ours, floor, 1)
            copies = {
                "Copying the photos": clock(
                    list, map(partial(shutil.copy, dst=self.fresh()), files)
                )
            }
            shutil.rmtree(out / "export", ignore_errors=True)
            ours = self.stages(
                "export", "train.py", voc, "data=voc", "report=false", "export=[yolo]", out=out
            )
            row(f"Export to YOLO | command | {name}", ours, copies, 1)
            shutil.rmtree(out / "export")

    def captions(self) -> None:
        from wsl.text.tagger import make_tagger, words

        texts = [
            text for entry in read_table(self.options.captions).entries for text in entry.captions
        ]
        tag = make_tagger("lexicon")

        def floor(some: Sequence[str]) -> dict[str, Seconds]:
            return {
                "NLTK's lexicon tagger alone": clock(lambda: [tag(words(text)) for text in some])
            }

        for some in (texts[-100:], texts):
            ours = clock(lambda some=some: [wsl.parse_caption(text) for text in some])
            row(f"Parsing | Python | {len(some):,} captions", ours, floor(some), 1)
        quick = ("concepts.doubt=false", "concepts.least_ap=0", "data.classes=[dog]", *FIRST_GUESS)
        ours = self.stages(
            "parsing",
            "train.py",
            self.options.captions,
            "experiment=captions",
            "data=table",
            *quick,
        )
        row(f"Parsing and labelling | command | {len(texts):,} captions", ours, floor(texts), 1)

    def video(self) -> None:
        for count in (6, 30):
            table, length = speed_inputs.clips(self.options.videos, self.fresh(), count)
            settings = ("experiment=negative_mining_video", "data=video", "report=false")
            ours = self.stages(
                "points people proposals features", "train.py", table, *settings, cold=True
            )
            row(
                f"Video features | command | {count} clips",
                ours,
                {"Real time": partial(float, length)},
                1,
            )


def scaled(work: Callable[[Sequence[Path]], None], files: Sequence[Path], most: int) -> Seconds:
    """A slow peer gets some of the files, and its time is scaled to all."""
    return lambda: timed(work, files[:most])[1] * len(files) / len(files[:most])


def in_a_row(work: Callable[[], Any], calls: int) -> Seconds:
    """The median of several calls. The first would meet the other library's spinning threads."""
    return lambda: float(np.median([timed(work)[1] for _ in range(calls)]))


def printed(*arguments: object) -> float:
    return float(python(*arguments))


def main() -> None:
    parts = ["start", "extract", "fc7", "predict", "rerun", "mine", "score", "report"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--captions", type=Path)
    parser.add_argument("--videos", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*parts, "captions", "video"])
    options = parser.parse_args()
    parts += ["captions"] * bool(options.captions) + ["video"] * bool(options.videos)
    print("| Feature | Through | Input | wsl, s | Peer or floor | s | Theirs ÷ ours |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Parts(options.voc.absolute(), options.out, Path(scratch), options)
        for part in options.only or parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
