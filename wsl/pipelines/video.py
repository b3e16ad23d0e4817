"""`experiment=negative_mining_video`: the same mining, of cuboids in clips."""

from wsl.core.collection import Clip
from wsl.pipelines.negative_mining import NegativeMining
from wsl.pipelines.sources import build
from wsl.pipelines.stages import Extraction


class VideoMining(NegativeMining):
    reads = (Clip,)

    def stages(self) -> Extraction:
        extraction = Extraction(self.run, self.collection.photos)
        for stage in ("points", "people", "proposals", "features"):
            extraction.extractors[stage] = build(self.config[stage])
        return extraction
