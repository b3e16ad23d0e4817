"""The commands, as a user types them."""

import json
import re
import subprocess
import sys

import pytest

import wsl
from wsl.data.readers.demo import read_demo


def test_the_demo_learns_a_detector_that_works_on_new_scenes(command, tmp_path):
    """The README's demo, with the real backbone on a third of the pixels."""
    result = command("train.py objects.photos=0 backbone.size=224", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert re.search(r"^balloon +\d+\.\d", result.stdout, re.MULTILINE)
    (run,) = (tmp_path / "runs").iterdir()
    assert json.loads((run / "metrics.json").read_text())["corloc"] >= 0.9

    result = command(f"eval.py run={run} data.split=test data.images=16 out=test", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "test/metrics.json").read_text())["map"] >= 0.85

    entries = read_demo(tmp_path / "photos", "new", 12).entries
    result = command(f"predict.py run={run} data=folder data.path=photos out=found", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    found = json.loads((tmp_path / "found/detections.json").read_text())
    names = {item["id"]: item["name"] for item in found["categories"]}
    for number, entry in enumerate(entries, 1):  # a quarter hold nothing, and must get no box
        seen = [names[a["category_id"]] for a in found["annotations"] if a["image_id"] == number]
        assert set(seen) == {name for name, _, _ in entry.objects}

    from_python = wsl.load(run).predict([entry.path for entry in entries])
    assert sum(len(one["boxes"]) for one in from_python) == len(found["annotations"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train.py detector.epoch=3", "Could not override 'detector.epoch'"),
        ("train.py experiment=tag", "Could not find 'experiment/tag'"),
        ("train.py data=voc data.path=nowhere", "nowhere: no such path"),
        ("predict.py run=nowhere", "nowhere: no such path"),
    ],
)
def test_errors_have_no_traceback_and_leave_nothing(command, tmp_path, line, message):
    result = command(line, cwd=tmp_path)
    assert result.returncode != 0
    assert message in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        "train --help",
        "evaluate --help",
        "predict --help",
        "train detector.epoch=3",
        "train init=nowhere",
        "train experiment=webly features.backbone.weights=nowhere",
        "evaluate results=nowhere",
        "predict data.path=nowhere",
    ],
)
def test_help_and_early_errors_import_no_torch(tmp_path, arguments):
    name, *arguments = arguments.split()
    assert "torch" not in imported(name, *arguments, cwd=tmp_path)


def test_scoring_a_file_imports_no_network(tmp_path):
    (tmp_path / "found.json").write_text("[]")
    arguments = ["results=found.json", "data.images=8", "cache=cache", "out=scores"]
    modules = imported("evaluate", *arguments, cwd=tmp_path)
    assert (tmp_path / "scores/metrics.json").exists()
    assert not modules & {"torchvision", "timm", "pytorch_lightning", "lightning_fabric", "scipy"}


def imported(name, *arguments, cwd):
    code = f"from wsl.cli import commands as cli; cli.{name}()"
    line = [sys.executable, "-X", "importtime", "-c", code, *arguments]
    lines = subprocess.run(line, cwd=cwd, capture_output=True, text=True).stderr
    modules = set(re.findall(r"^import time:.*\| +(\w+)", lines, re.MULTILINE))
    assert "hydra" in modules
    return modules
