"""What holds for every saved model, and can be known without importing one."""

from pathlib import Path

FILE = "model.pt"
TEACHER = "teacher.pt"  # beside an edge model, the cascade that taught it
THRESHOLD = 0.5  # scores are calibrated so that boxes from here up are worth keeping
EXPORTABLE = ("cascade", "edge")  # an export that names no kind gets the first
NOT_EXPORTABLE = (
    "Only a cascade or an edge detector can be exported to ONNX.\n"
    "Train one with experiment=tags or captions, and detector.kind=cascade or edge."
)


def model_file(run: str | Path) -> Path:
    path = Path(run).expanduser()
    return path / FILE if path.is_dir() else path
