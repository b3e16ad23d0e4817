"""The feature store: tensors for each image, extracted once and memory-mapped."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from wsl.core.files import write_whole
from wsl.data.cache import usage
from wsl.data.cache.layout import FORMAT_VERSION, LOCK, SETTINGS, new_shard, store_key

Record = dict[str, Tensor]


class Store:
    """Records of one extractor at one setting, keyed by the digest of each image's bytes.

    The folder is named by the settings, so a changed setting opens another store. Each shard is a
    safetensors file with the keys `<digest>/<name>`. It appears whole, under a name of its own, so
    that a killed run loses only the shards in hand, and several runs can write at once.

    A record that was found with `in`, read or written is kept from eviction until the run ends.
    """

    def __init__(self, cache: Path, kind: str, settings: Mapping[str, Any]) -> None:
        described = {"format_version": FORMAT_VERSION, "kind": kind, **settings}
        self.cache, self.key = cache, store_key(described)
        self.folder = cache / self.key
        usage.hold(cache, self.folder / SETTINGS)
        if not (self.folder / SETTINGS).exists():
            write_whole(self.folder / SETTINGS, json.dumps(described, indent=1))
        self._held: set[Path] = set()
        self._shards: dict[str, Path] = {}
        self._names: set[str] = set()
        self.refresh()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait for any other run that is filling this store, so that no work is done twice."""
        with FileLock(self.folder / LOCK):
            self.refresh()
            yield

    def refresh(self) -> None:
        """Index the shards that others have written."""
        for shard in sorted(set(self.folder.glob("*.safetensors")) - set(self._shards.values())):
            try:
                with safe_open(shard, "numpy") as file:  # for torch it would be opened twice
                    self._index(shard, file.keys())
            except SafetensorError, FileNotFoundError:
                continue  # cut short by a failed copy, or evicted; its images are extracted again

    @property
    def empty(self) -> bool:
        return not any(digest in self for digest in list(self._shards))

    def __contains__(self, digest: str) -> bool:
        while (shard := self._shards.get(digest)) and shard not in self._held:
            usage.hold(self.cache, shard)
            if shard.exists():
                self._held.add(shard)
            else:  # evicted since it was indexed, and others with it, no doubt
                self._shards = {key: one for key, one in self._shards.items() if one in self._held}
                self.refresh()
        return shard is not None

    def read(self, digest: str, *names: str) -> Record:
        """The named tensors, or all. Their pages are given back when the tensors are dropped."""
        with safe_open(self._shard(digest), "pt") as file:
            return {name: file.get_tensor(f"{digest}/{name}") for name in names or self._names}

    def read_many(self, digests: Sequence[str], name: str) -> list[Tensor]:
        """Copies of one small tensor of many images, opening each shard once."""
        with ExitStack() as stack:
            shards = {self._shard(digest) for digest in digests}
            files = {shard: stack.enter_context(safe_open(shard, "pt")) for shard in shards}
            return [files[self._shards[d]].get_tensor(f"{d}/{name}").clone() for d in digests]

    def write(self, records: Mapping[str, Record]) -> None:
        """Add one shard."""
        tensors = {
            f"{digest}/{name}": tensor.cpu().contiguous()
            for digest, record in records.items()
            for name, tensor in record.items()
        }
        shard, content = new_shard(self.folder), save(tensors)
        usage.make_room(self.cache, len(content))
        usage.hold(self.cache, shard)
        write_whole(shard, content)
        self._held.add(shard)
        self._index(shard, list(tensors))

    def _shard(self, digest: str) -> Path:
        if digest not in self:
            raise KeyError(digest)
        return self._shards[digest]

    def _index(self, shard: Path, keys: list[str]) -> None:
        for key in keys:
            digest, name = key.split("/")
            if shard in self._held or self._shards.get(digest) not in self._held:
                self._shards[digest] = shard
            self._names.add(name)
