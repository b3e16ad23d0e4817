"""The commands, as a user types them."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import wsl
from wsl.data.demo import read_demo
from wsl.pipelines.cli import CONF

ROOT = Path(__file__).parents[2]


def test_the_demo_learns_a_detector_that_works_on_new_scenes(command, tmp_path):
    """The real backbone and every default."""
    result = command("train.py", cwd=tmp_path)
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


def test_the_wheel_holds_every_module_and_config(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    for kind in ("py", "yaml", "html", "css", "js"):
        files = (ROOT / "wsl").rglob(f"*.{kind}")
        assert {file.relative_to(ROOT).as_posix() for file in files} <= packed
    assert {f"wsl/{file.relative_to(ROOT).as_posix()}" for file in CONF.rglob("*.yaml")} <= packed
    code = "from wsl.pipelines import cli; print(cli.CONF); cli.train()"
    shown = subprocess.check_output([sys.executable, "-c", code, "--help"], cwd=tmp_path / "site")
    assert str(tmp_path / "site").encode() in shown and b"negative_mining" in shown
