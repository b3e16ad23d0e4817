"""Proposals that another tool made. Φ is their score, or falls with their rank."""

import pickle
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from scipy.io.matlab import MatReadError

from wsl.core.collection import Photo
from wsl.core.errors import WslError, check_choice
from wsl.core.files import fingerprint, tensor_digest
from wsl.core.progress import progress
from wsl.data.proposal_files import FOR_A_DATA_SET, FOR_EACH_IMAGE, Scored
from wsl.data.source import existing
from wsl.data.store import Record
from wsl.regions.extractor import Fitting, Sample
from wsl.regions.proposals import Proposer, unit_range

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, EOFError, NotImplementedError)
OVERHANG = 0.05  # of the image, by which a box may pass its edge


class ImportedProposals(Proposer):
    """The format is never guessed, since the same key holds either order of coordinates."""

    method = "imported"

    def __init__(self, path: str | None, format: str | None, count: int = 100) -> None:
        super().__init__(count)
        check_choice("proposals.format", format, [*FOR_A_DATA_SET, *FOR_EACH_IMAGE])
        self.format, folder = str(format), format in FOR_EACH_IMAGE
        what = f"a {'folder' if folder else 'file'} of {format} proposals"
        self.path = existing(path, what, folder, "proposals.path")

    def fit(self, photos: Sequence[Photo], context: Fitting) -> None:
        """Reads them all, so that a fault shows before any features are extracted."""
        find = self._in_folder(photos) if self.path.is_dir() else self._in_file(photos)
        self.records = {
            p.digest: self._record(p, find(p)) for p in progress("Reading proposals", photos)
        }

    def settings(self) -> dict[str, Any]:
        content = {
            key: [tensor_digest(values) for values in record.values()]
            for key, record in self.records.items()
        }
        return super().settings() | {"content": fingerprint(content)}

    def forward(self, sample: Sample) -> Record:
        return {name: values.clone() for name, values in self.records[sample.photo.digest].items()}

    def _in_folder(self, photos: Sequence[Photo]) -> Callable[[Photo], Scored]:
        reader, endings = FOR_EACH_IMAGE[self.format]
        self._check_names(photos)

        def find(photo: Photo) -> Scored:
            files = [self.path / f"{photo.path.stem}{ending}" for ending in endings]
            if not any(file.is_file() for file in files):
                raise WslError(
                    f"{files[0]}: no such file. It should hold {photo.name}'s proposals."
                )
            return self._read(reader, next(file for file in files if file.is_file()))

        return find

    def _in_file(self, photos: Sequence[Photo]) -> Callable[[Photo], Scored]:
        content = self._read(FOR_A_DATA_SET[self.format], self.path)
        if isinstance(content, list):
            if len(content) != photos[0].place[1]:
                raise WslError(
                    f"{self.path} has no names and {len(content)} images, but the data set has "
                    f"{photos[0].place[1]}. They must be the same ones, in the same order."
                )
            return lambda photo: content[photo.place[0]]

        def find(photo: Photo) -> Scored:
            stem = photo.path.stem
            number = str(int(stem)) if stem.isdecimal() else str(photo.id)
            for key in (photo.name, photo.path.name, stem, number):
                if key in content:
                    return content[key]
            raise WslError(f"{self.path} has no proposals for {photo.name}, by name or by id.")

        if any(photo.name not in content and photo.path.stem in content for photo in photos):
            self._check_names(photos)
        return find

    def _check_names(self, photos: Sequence[Photo]) -> None:
        ((stem, uses),) = Counter(path.stem for path in {p.path for p in photos}).most_common(1)
        if uses > 1:
            raise WslError(
                f'{self.path}: {uses} images are named "{stem}", so theirs are not known.'
            )

    def _read(self, reader: Callable[[Path], Any], file: Path) -> Any:
        try:
            return reader(file)
        except (*UNREADABLE, OSError, MatReadError, pickle.UnpicklingError) as error:
            raise WslError(
                f"{file} cannot be read as {self.format} proposals ({error!r})."
            ) from error

    def _record(self, photo: Photo, scored: Scored) -> Record:
        boxes = torch.from_numpy(scored[0]).float() / photo.extent
        score = (
            torch.linspace(1, 0, len(boxes))
            if scored[1] is None
            else torch.tensor(scored[1]).float()
        )
        if len(score) != len(boxes) or not (boxes.isfinite().all() and score.isfinite().all()):
            raise WslError(f"{self.path}: {photo.name} needs a finite score for each finite box.")
        if ((boxes - 0.5).abs() > 0.5 + OVERHANG + 1 / photo.extent).any():
            raise WslError(
                f"{self.path}: boxes lie outside {photo.name}, which is {photo.width} x "
                f"{photo.height}. Is proposals.format={self.format} right? Formats differ in order."
            )
        boxes = boxes.clamp(0, 1)
        real = (boxes[:, 2:] > boxes[:, :2]).all(dim=1).nonzero()[:, 0]
        if not len(real):
            raise WslError(f"{self.path} has no box for {photo.name}.")
        best = real[score[real].argsort(descending=True, stable=True)[: self.count]]
        return {"boxes": boxes[best], "saliency": unit_range(score[best])}
