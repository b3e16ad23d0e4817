"""Bags of visual words over dense SIFT."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save
from torch import Tensor

from wsl.core.collection import Photo
from wsl.core.compute import across_cores
from wsl.core.errors import WslError, check_range
from wsl.core.files import digest, fingerprint, write_whole
from wsl.core.progress import progress
from wsl.data.images import open_photo
from wsl.data.store import Record, Store
from wsl.regions.extractor import Extractor, Sample
from wsl.regions.sift import dense_sift
from wsl.search.blocks import TorchBlock

LARGEST_AREA = 500 * 500  # larger images are scaled down to this
CODEBOOK_PHOTOS = 500
DESCRIPTORS_A_WORD = 50


class BagOfWords(Extractor):
    """`features` holds each region's word counts. Call `fit` first."""

    kind = "words"
    needs = ("proposals",)
    codebook: Tensor

    def __init__(self, words: int = 2000, step: int = 6, bin_size: int = 6) -> None:
        super().__init__()
        check_range("features.words", words, 2, 20000)
        check_range("features.step", step, 3, 64)  # keeps counts within int16
        check_range("features.bin_size", bin_size, 2, 64)
        self.words, self.step, self.bin_size = words, step, bin_size

    def fit(
        self, photos: Sequence[Photo], cache: Path, seed: int, earlier: Mapping[str, Store]
    ) -> None:
        """Learn the codebook with FAISS's k-means, or load the one learnt from these photos."""
        distinct = {photo.digest: photo for photo in photos}
        chosen = sorted(distinct)[:CODEBOOK_PHOTOS]  # digests are in random order already
        key = fingerprint(self._sift_settings(), self.words, chosen, seed)
        file = cache / "codebooks" / f"{key}.safetensors"
        if not file.exists():
            codebook = self._cluster([distinct[name] for name in chosen], seed)
            write_whole(file, save({"codebook": codebook}, {"format_version": "1"}))
        self.register_buffer("codebook", load_file(file)["codebook"])

    def settings(self) -> dict[str, Any]:
        return {**self._sift_settings(), "codebook": digest(self.codebook.cpu().numpy().tobytes())}

    def forward(self, sample: Sample) -> Record:
        descriptors, centres = self._describe(sample.image(), sample.device)
        word = TorchBlock("l2", sample.device).nearest(descriptors, self.codebook)
        boxes, (x, y) = sample.read("proposals", "boxes").T, centres.T[:, :, None]
        inside = (x >= boxes[0]) & (y >= boxes[1]) & (x < boxes[2]) & (y < boxes[3])
        counts = descriptors.new_zeros(self.words, boxes.shape[1])
        return {"features": counts.index_add_(0, word, inside.float()).T.short()}

    def _sift_settings(self) -> dict[str, Any]:
        return {"revision": 1, "step": self.step, "bin_size": self.bin_size}

    def _describe(self, image: Image.Image, device: torch.device) -> tuple[Tensor, Tensor]:
        scale = min(1.0, (LARGEST_AREA / (image.width * image.height)) ** 0.5)
        width, height = (min(max(2, round(side * scale)), 2000) for side in image.size)
        grey = torch.from_numpy(np.array(image.convert("L").resize((width, height))))
        return dense_sift(grey.to(device) / 255, self.step, self.bin_size)

    def _cluster(self, photos: Sequence[Photo], seed: int) -> Tensor:
        import faiss

        each_photo = -(-DESCRIPTORS_A_WORD * self.words // len(photos))

        def draw(photo: Photo) -> Tensor:
            descriptors, _ = self._describe(open_photo(photo), torch.device("cpu"))
            generator = torch.Generator().manual_seed(seed + int(photo.digest[:8], 16))
            return descriptors[torch.randperm(len(descriptors), generator=generator)[:each_photo]]

        with across_cores() as each:
            drawn = torch.cat(list(progress("Sampling SIFT", each(draw, photos), len(photos))))
        drawn = drawn.unique(dim=0)  # flat patches would otherwise start many equal words
        if len(drawn) < self.words:
            raise WslError(
                f"The images give {len(drawn)} distinct SIFT descriptors, too few for "
                f"{self.words} words. Add images, or lower features.words."
            )
        kmeans = faiss.Kmeans(128, self.words, niter=15, seed=seed, min_points_per_centroid=1)
        kmeans.train(drawn.numpy())
        return torch.from_numpy(kmeans.centroids)
