"""`wsl.train`, `wsl.evaluate` and `wsl.predict`, against the commands."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import fields
from typing import get_args

import pandas as pd
import pytest

import wsl
from wsl import api
from wsl.cli.config import settings_for
from wsl.core.plugins import CONF
from wsl.data.readers.demo import read_demo
from wsl.jobs import options
from wsl.jobs import predict as predict_job
from wsl.jobs.settings import EXPERIMENTS, EvalSettings, PredictSettings, TrainSettings
from wsl.jobs.train import train

QUICK = {
    "heat": {"rounds": 1},
    "collages": {"least": 2},
    "detector": {"rounds": 1, "least_steps": 4, "batch_size": 8},
    "objects": {"photos": 0},
}
CALLER = """
import json, logging, os, random, sys, warnings
import numpy, torch

def state():
    loggers = [logging.root, logging.getLogger("wsl")]
    return (
        list(warnings.filters), [(one.level, list(one.handlers)) for one in loggers],
        torch.get_num_threads(), torch.is_grad_enabled(), random.getstate(),
        numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist(),
        {key: value for key, value in os.environ.items() if key.startswith("PL_")},
    )

torch.set_num_threads(2)
before = state()
import wsl
run = wsl.train(sys.argv[1], **json.loads(sys.argv[2]))
wsl.evaluate(run, sys.argv[1], cache=json.loads(sys.argv[2])["cache"])
kept = [one == other for one, other in zip(before, state())]
assert all(kept), kept
assert "hydra" not in sys.modules
"""


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    entries = read_demo(tmp_path_factory.mktemp("photos"), images=10).entries
    return [(entry.path, sorted({name for name, _, _ in entry.objects})) for entry in entries]


@pytest.fixture(scope="module")
def table(pairs):
    file = pairs[0][0].parent / "labels.csv"
    file.write_text("image,tags\n" + "".join(f"{p.name},{';'.join(tags)}\n" for p, tags in pairs))
    return file


@pytest.fixture(scope="module")
def quick(random_backbone, cache):
    spec = random_backbone()
    backbone = {"name": spec.name, "size": spec.size, "weights": spec.weights}
    return QUICK | {"backbone": backbone, "precision": "fp32", "cache": str(cache)}


@pytest.fixture(scope="module")
def run(table, quick, tmp_path_factory):
    return wsl.train(table, out=tmp_path_factory.mktemp("api"), **quick)


def test_every_form_of_data_gives_the_command_lines_boxes(
    run, pairs, table, quick, configure, tiny, tmp_path
):
    typed = [f"{part}.{key}={value}" for part, own in QUICK.items() for key, value in own.items()]
    data = ["data=table", f"data.path={table}", f"cache={tmp_path}/cold"]
    train(configure("train", *tiny, *typed, *data, f"out={tmp_path}/typed"))
    expected = json.loads((tmp_path / "typed/annotations.json").read_text())
    assert run.annotations == expected and expected["annotations"]
    assert run.metrics == json.loads((run.folder / "metrics.json").read_text())
    assert run.model.classes == ["balloon", "house", "tree"]
    for name, given, more in (
        ("pairs", iter(pairs), {}),
        ("frame", pd.read_csv(table), {"root": table.parent}),
    ):
        other = wsl.train(given, out=tmp_path / name, report=False, **quick, **more)
        assert other.annotations["annotations"] == expected["annotations"]


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_an_experiment_has_the_same_settings_in_python(experiment, table, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(api, "_run", lambda _, settings: seen.append(settings))
    wsl.train(table, experiment=experiment, out=tmp_path, cache=None)
    typed = [f"experiment={experiment}", "data=table", f"data.path={table}", f"out={tmp_path}"]
    assert seen[0].config() == settings_for("train", typed).config()


def test_every_setting_is_a_typed_keyword():
    def names(*kinds):
        return {one.name for kind in kinds for one in fields(kind)} - {
            "data",
            "experiment",
            "command",
        }

    parts = [wsl.Part.option("data", file.stem) for file in CONF.glob("data/*.yaml")]
    reading = {key for part in parts for key in part.arguments} - {"path"} | {"reader"}
    for typed, expected in (
        (options.TrainOptions, names(TrainSettings, *EXPERIMENTS.values())),
        (options.EvalOptions, names(EvalSettings) - {"run", "results"}),
        (options.PredictOptions, names(PredictSettings) - {"run"}),
    ):
        assert typed.__annotations__.keys() == expected | reading
    assert set(get_args(options.Experiment)) == EXPERIMENTS.keys()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"detector": {"epoch": 3}}, "detector.epoch is not a setting"),
        ({"detector": {"epochs": 0}}, "detector.epochs=0 must be"),
        ({"metric": "l2"}, "metric is no setting of this command or experiment"),
        ({"experiment": "tag"}, "Choose from: tags"),
        ({"init": "nowhere"}, "no such path. Check init"),
        ({"experiment": "webly", "features": "fc8"}, "Choose from: dinov2, fc7"),
    ],
)
def test_a_bad_keyword_is_named(table, tmp_path, given, message):
    with pytest.raises(wsl.WslError, match=message):
        wsl.train(table, out=tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


def test_tags_alone_score_a_detector(run, table, cache, tmp_path):
    scores = wsl.evaluate(run, table, out=tmp_path, cache=cache)
    assert {"tag_ap", "tag_ap/tree", "tag_recall", "false_alarms"} <= scores.metrics.keys()
    assert "map" not in scores and scores.detections["annotations"]


def test_the_caller_sees_the_messages_and_keeps_its_state(table, quick, tmp_path):
    line = [sys.executable, "-c", CALLER, table, json.dumps(quick)]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Results are in") == 2 and "Too few to learn" in result.stdout


def test_ctrl_c_in_training_is_an_interrupt_and_not_the_last(table, quick, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("wsl.discovery.training.Detector.training_step", interrupt)
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        wsl.train(table, out=tmp_path, **quick)
    assert signal.getsignal(signal.SIGINT) == handler


@pytest.fixture
def predict(run, table, cache, tmp_path, monkeypatch):
    """`before` is called with the paths of each few photos, just before the model gets them."""
    photos = shutil.copytree(table.parent, tmp_path / "photos")
    monkeypatch.setattr(predict_job, "PHOTOS_A_WRITE", 3)
    kind, real = type(run.model), type(run.model).predict

    def go(out, before=lambda paths: None, threshold=0):
        monkeypatch.setattr(kind, "predict", lambda *a: before(a[1]) or real(*a))
        return wsl.predict(run, photos, out=tmp_path / out, cache=cache, threshold=threshold)

    return go


def test_predicting_resumes_after_a_kill(predict, tmp_path):
    seen = []

    def kill(paths):
        seen.extend(paths)
        if len(seen) > 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        predict("killed", kill)
    journal = tmp_path / "killed/detections.partial.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])  # the sixth photo's line is cut short
    shutil.copytree(tmp_path / "killed", tmp_path / "stricter")
    again = []
    resumed = predict("killed", again.extend).detections
    assert len(again) == 5 and not journal.exists()
    whole = predict("whole").detections
    scores = [sorted(one["score"] for one in own["annotations"]) for own in (resumed, whole)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4) and resumed["images"] == whole["images"]
    predict("stricter", again.extend, threshold=0.9)
    assert len(again) == 15


@pytest.mark.parametrize("victim", [0, 9])
def test_a_photo_removed_midway_is_skipped(predict, tmp_path, victim):
    photo = sorted((tmp_path / "photos").glob("*.jpg"))[victim]
    calls = iter(range(100))
    found = predict("found", lambda _: photo.unlink() if next(calls) == 1 else None).detections
    assert len(found["images"]) == 9 and photo.name in (tmp_path / "found/run.log").read_text()
