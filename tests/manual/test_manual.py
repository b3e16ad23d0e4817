"""The README and docs/: their commands and examples run, and their links and settings are true."""

import json
import re
import shlex
from pathlib import Path
from string import Template

import onnxruntime
import pytest
import yaml

from wsl.core.plugins import CONF

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
PIECES = re.compile(r"```(\w*)\n(.*?)```|`(python [^`]+)`", re.DOTALL)
# Installing is test_install.py's, and the last two are what run these tests.
NOT_RUN = ("pip", "python -m nltk.downloader", ".ci/", "pytest")
# Benchmarks need real data and hours, so they stop once their arguments are accepted.
PARSE_ONLY = """
import argparse
parse = argparse.ArgumentParser.parse_known_args
def parse_and_stop(parser, *given):
    _, others = parse(parser, *given)
    sys.exit(any(not "=" in other or other.startswith("-") for other in others))
argparse.ArgumentParser.parse_known_args = parse_and_stop
"""


@pytest.fixture(scope="module")
def execute(workspace, quick_conf, run_forked):
    start = (
        "import pathlib, wsl\n"
        "from wsl.cli import commands, config\n"
        f"commands.CONF = config.CONF = pathlib.Path({str(quick_conf)!r})\n"
        # Python examples read no conf, so they are given its experiments.
        "def quick(name):\n"
        "    return lambda: config.settings_for('train', [f'experiment={name}']).experiment\n"
        "wsl.api.EXPERIMENTS = {name: quick(name) for name in wsl.api.EXPERIMENTS}\n"
        # SAM would take minutes. test_objects.py covers it.
        "wsl.TagsSettings.mined_photos = lambda *_: 0\n"
    )

    def run(code, shown):
        assert run_forked(start + code, workspace) == 0, shown

    return run


def as_code(command):
    """What Python does for this line of a shell."""
    words, paths = shlex.split(command), []
    if words[0].startswith("PYTHONPATH="):
        paths.append(words.pop(0).partition("=")[2])
    if words[0].startswith("wsl-"):
        words[:1] = ["python", f"{words[0][4:]}.py"]
    script = next(word for word in words if word.endswith(".py"))
    arguments = words[words.index(script) :]
    if words[0] in ("torchrun", "srun"):  # they need several machines; see test_ranks.py
        arguments += ["--cfg", "job"]
    paths.insert(0, str((ROOT / script).parent))
    return (
        f"{PARSE_ONLY if script.startswith('benchmarks/') else ''}\n"
        f"sys.argv, sys.path[:0] = {arguments}, {paths}\n"
        f"runpy.run_path({str(ROOT / script)!r}, run_name='__main__')"
    )


def follow(page, execute, workspace):
    """A block that starts with a file's name is saved. Other shell and Python blocks are run."""
    variables = {}
    for language, block, inline in PIECES.findall(page.read_text(encoding="utf-8")):
        if named := re.match(r"# (\S+\.(?:py|yaml))\n", block):
            (workspace / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (workspace / named[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            execute(block, block)
        elif language == "sh" or inline:
            for line in (block.replace("\\\n", " ") or " ".join(inline.split())).splitlines():
                line = Template(line.partition(" #")[0].strip()).substitute(variables)
                if assigned := re.fullmatch(r'(\w+)="(.*)"', line):
                    variables[assigned[1]] = assigned[2]
                    continue
                for command in map(str.strip, line.split("&&")):
                    if not command.startswith(NOT_RUN):
                        execute(as_code(command), command)


@pytest.fixture(scope="module")
def after_the_readme(execute, workspace):
    """Other pages start from its runs."""
    follow(PAGES[0], execute, workspace)


def test_the_readmes_commands_write_what_it_says(after_the_readme, workspace):
    files = re.findall(r"`((?:runs|found)/[\w/.]+)`", PAGES[0].read_text(encoding="utf-8"))
    assert len(files) >= 3 and all((workspace / file).exists() for file in files)


def test_the_tutorial_and_its_notebook_end_in_an_onnx_file(execute, workspace):
    """They have the same code, so it runs once. Its steps share their variables."""
    pieces = PIECES.findall(TUTORIAL.read_text(encoding="utf-8"))
    cells = json.loads(TUTORIAL.with_suffix(".ipynb").read_bytes())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert code == [block.strip() for language, block, _ in pieces if language == "python"]
    execute("wsl.TagsSettings.saved_kind = lambda *_: 'cascade'\n" + "\n".join(code), TUTORIAL)
    session = onnxruntime.InferenceSession(workspace / "model.onnx")
    assert [output.name for output in session.get_outputs()] == ["boxes", "labels", "scores"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES[1:] if page != TUTORIAL], ids=lambda page: page.stem
)
def test_a_pages_commands_and_examples_run(after_the_readme, execute, workspace, page):
    follow(page, execute, workspace)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
    for path in re.findall(r"`((?:wsl|conf|benchmarks|tests)/[\w/.]+)", text):
        assert (ROOT / path).exists() or path == "wsl/conf", path


def test_the_reference_has_every_setting_with_its_default(configure):
    choices = [["eval"], ["predict"]]
    for file in sorted(CONF.glob("*/*.yaml")):
        group, option = file.parent.name, file.stem
        experiment = {"features": "webly", "proposals": "webly"}
        experiment |= {"points": "negative_mining_video"}
        first = [f"experiment={experiment[group]}"] if group in experiment else []
        choices.append(["train", *first, f"{group}={option}"])
    defaults = {}

    def collect(section, prefix=""):
        for key, value in section.items():
            if isinstance(value, dict):
                collect(value, f"{prefix}{key}.")
            elif key not in ("_target_", "method"):
                defaults.setdefault(prefix + key, []).append(value)

    for choice in choices:
        collect(configure(*choice).config())
    text = (ROOT / "docs/config.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w.<>]+)` \|([^|]*)\|", text, re.MULTILINE)
    covered = set()
    for pattern, cell in rows:
        keys = [key for key in defaults if re.fullmatch(pattern.replace("<name>", r"\w+"), key)]
        assert keys, pattern
        covered |= set(keys)
        values = [value for key in keys for value in defaults[key]]
        assert all(yaml.safe_load(shown) in values for shown in re.findall("`(.*?)`", cell)), (
            pattern
        )
    assert covered == defaults.keys() - {"features.backbone"}
