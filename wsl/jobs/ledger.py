"""Which files of a run's folder wsl wrote, and how a new set takes their place all at once.

New files wait in `pending`. Writing the plan there is the one step that decides: before it the
folder is untouched, and after it the exchange is finished, if need be by the next command.
"""

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from wsl.core.errors import WslError
from wsl.core.files import digest, spare_name, write_whole
from wsl.detectors.saved import FILE
from wsl.jobs.lock import STATE
from wsl.outputs.folders import remove_written

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def digest_of(file: Path) -> str | None:
    return digest(file.read_bytes()) if file.is_file() else None


class Ledger:
    """Hold the folder's lock while using it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.pending = folder, folder / STATE / "pending"
        self._file, self._plan = folder / STATE / "files.json", self.pending / ".plan.json"

    def read(self) -> dict[str, str] | None:
        """The digest with which each file was written, or None if there is no record."""
        try:
            content = json.loads(self._file.read_bytes())
            version, files = content["format_version"], dict(content["files"])
        except OSError, ValueError, LookupError, TypeError:
            return None
        if version != FORMAT_VERSION:
            raise WslError(f"{self.folder} is from a newer wsl. Choose another out=...")
        return files

    def waiting(self) -> dict[str, str]:
        return {file.name: digest(file.read_bytes()) for file in self.pending.glob("[!.]*")}

    def derived(self) -> list[Path]:
        """The folders that are made from a run's boxes, apart from copies kept for the user."""
        exports = (self.folder / "export").glob("*")
        folders = [self.folder / "report", self.folder / "clips", *exports]
        return [path for path in folders if path.is_dir() and ".before-" not in path.name]

    def exchange(
        self, files: Mapping[str, str], leaving: Mapping[str, list[str]], stale: Sequence[Path]
    ) -> None:
        """Bring in the pending files. The record is `files` from then on.

        A file of `leaving` is deleted if it has one of the digests given for it, and otherwise
        kept under another name. What wsl wrote in the `stale` folders goes too.
        """
        plan = {"format_version": FORMAT_VERSION, "files": files, "leaving": leaving}
        plan["stale"] = [path.relative_to(self.folder).as_posix() for path in stale]
        write_whole(self._plan, json.dumps(plan, indent=1))
        self._finish()

    def settle(self) -> None:
        """Finish an exchange that was interrupted, or drop the files of one that never began."""
        if self._plan.exists():
            self._finish()
        shutil.rmtree(self.pending, ignore_errors=True)

    def _finish(self) -> None:
        """Old files leave before new ones enter, so the two are never seen together. The model
        is the last to leave and the first to enter, in one step."""
        plan = json.loads(self._plan.read_bytes())
        for name in plan["stale"]:
            remove_written(self.folder / name)
        for name in sorted(plan["leaving"], key=lambda name: name == FILE):
            file, successor = self.folder / name, (self.pending / name).exists()
            if not file.exists() or (name in plan["files"] and not successor):
                continue
            if digest_of(file) not in plan["leaving"][name]:
                file.rename(kept := spare_name(file))
                log.warning("The earlier %s is kept as %s.", name, kept.name)
            elif not (name == FILE and successor):
                file.unlink()
        for file in sorted(self.pending.glob("[!.]*"), key=lambda file: file.name != FILE):
            file.replace(self.folder / file.name)
        self._plan.replace(self._file)
