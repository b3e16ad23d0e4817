import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "wsl"
ORDER = [
    "core",
    "text",
    "data",
    "search",
    "regions",
    "mining",
    "concepts",
    "models",
    "evaluation",
    "outputs",
    "pipelines",
]


def test_imports_point_only_up_the_list():
    for file in PACKAGE.glob("*/*.py"):
        allowed, text = ORDER[: ORDER.index(file.parent.name) + 1], file.read_text(encoding="utf-8")
        assert set(re.findall(r"(?:from|import) wsl\.(\w+)", text)) <= set(allowed), file
        assert "pipelines" in allowed or not re.search(r"(from|import) (hydra|omegaconf)", text), (
            file
        )


def test_what_learns_never_names_true_boxes():
    for package in ("search", "regions", "mining", "concepts", "models"):
        for file in (PACKAGE / package).glob("*.py"):
            assert not re.search(r"\bTruth\b|\.truth\b", file.read_text(encoding="utf-8")), file
