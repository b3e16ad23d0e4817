"""The wheel, installed with nothing but what it declares. `.ci/install` is the slow, full form."""

import ast
import configparser
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wsl.outputs.lettering import FONT_PACKAGES

ROOT = Path(__file__).parents[1]
QUICK = [
    "data.images=12",
    "heat.rounds=1",
    "collages.least=3",
    "detector.least_steps=4",
    "objects.photos=0",
]


def needed(requirements, extras=("",), found=None):
    """The installed distributions that pip would bring for these."""
    found = {} if found is None else found
    for need in map(Requirement, requirements):
        wanted = not need.marker or any(need.marker.evaluate({"extra": e}) for e in extras)
        if wanted and (key := (canonicalize_name(need.name), *need.extras)) not in found:
            found[key] = metadata.distribution(need.name)
            needed(found[key].requires or [], ("", *need.extras), found)
    return found.values()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A new environment: the wheel, built from the sdist, and links to its dependencies."""
    folder = tmp_path_factory.mktemp("install")
    left_out = shutil.ignore_patterns(".*", "runs", "found", "build", "*.egg-info", "VOC*")
    shutil.copytree(ROOT, folder / "source", ignore=left_out)
    build = [sys.executable, "-m", "build", "--no-isolation", "-o", folder, folder / "source"]
    subprocess.run(build, check=True, capture_output=True)
    venv.create(folder / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python", "install"]
    wheel = next(folder.glob("*.whl"))
    subprocess.run([*pip, "--no-deps", "--no-index", wheel], check=True, capture_output=True)
    site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": folder / "env"}))
    (own,) = metadata.distributions(path=[str(site)])
    for dependency in needed(own.requires):
        for name in {file.parts[0] for file in dependency.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(dependency.locate_file(name))
    return site


@pytest.fixture
def installed(site, cache, tmp_path):
    def run(name, *arguments):
        variables = os.environ | {"WSL_CACHE": str(cache), "PYTHONPATH": ""}
        line = [site.parents[2] / "bin" / name, *arguments]
        return subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


def test_it_holds_every_module_config_and_page(site):
    for kind in ("py", "typed", "yaml", "html", "css", "js"):
        for file in (ROOT / "wsl").rglob(f"*.{kind}"):
            assert (site / file.relative_to(ROOT)).is_file()
    for file in (ROOT / "conf").rglob("*.yaml"):
        assert (site / "wsl" / file.relative_to(ROOT)).is_file()


def test_the_commands_work_from_another_folder(installed, tiny, cache, tmp_path):
    for line in (
        ["wsl-train", *tiny, *QUICK, "out=tags"],
        ["wsl-train", "experiment=captions", *tiny, *QUICK, "concepts.least_ap=0", "out=web"],
        ["wsl-eval", "run=web", "data.split=test", "data.images=8", "out=scores"],
        ["wsl-predict", "run=tags", f"data.path={cache}/demo", "threshold=0", "out=found"],
        ["wsl-cache"],
    ):
        result = installed(*line)
        assert result.returncode == 0 and "leaked" not in result.stderr, result.stderr
    assert "ap/balloon" in json.loads((tmp_path / "scores/metrics.json").read_text())
    assert json.loads((tmp_path / "found/detections.json").read_text())["annotations"]
    assert (tmp_path / "found/report/index.html").exists()


def test_what_needs_an_extra_names_it(installed, tmp_path):
    (tmp_path / "table.parquet").touch()
    assert 'pip install ".[sweeps]"' in installed("wsl-train", "-m", "launcher=joblib").stderr
    jobs = {
        "video": "data=video data.path=table.parquet",
        "parquet": "data=table data.path=table.parquet",
        "selective": "experiment=negative_mining proposals=selective",
        "openverse": "experiment=captions concepts.examples=openverse",
    }
    (tmp_path / "each.py").write_text(  # one process, since each would wait for torch
        "import sys\nfrom wsl.cli.commands import train\n"
        f"for job in {list(jobs.values())}:\n"
        "    sys.argv[1:] = job.split()\n"
        "    try: train()\n"
        "    except SystemExit as error: print(error)"
    )
    printed = installed("python", "each.py").stdout
    assert [name for name in jobs if f'pip install ".[{name}]"' in printed] == list(jobs), printed


def test_dependencies_are_exactly_what_is_used():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    extras = setup["options.extras_require"]
    lists = [setup["options"]["install_requires"], *(extras[e] for e in extras if e != "test")]
    needs = [Requirement(line) for text in lists for line in text.splitlines() if line]
    declared = {canonicalize_name(n.name) for n in needs if not n.marker or n.marker.evaluate()}
    modules = {"textblob", "tensorboard", "hydra_plugins"}  # a lexicon, a logger and plugins
    modules |= {*FONT_PACKAGES, "onnxruntime"}  # data, and what runs an exported model
    for file in (ROOT / "wsl").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                modules |= {name.partition(".")[0] for name in names}
    owners, used = metadata.packages_distributions(), set()
    modules -= {"wsl", "triton", "pandas"}  # torch's, or for type checkers
    for module in modules - sys.stdlib_module_names:
        assert (own := declared & set(map(canonicalize_name, owners[module]))), module
        used |= own
    assert used == declared
