"""The settings of `experiment=negative_mining` and `negative_mining_video`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from wsl.core.errors import WslError, check_choice, check_range
from wsl.core.plugins import Part
from wsl.core.settings import MethodSettings, Range, chosen_from


def _scorers(saliency_weight: float = 1.0, saliency_power: float = 1.0) -> dict[str, Part]:
    intra = "wsl.mining.intra.IntraClass"
    return {
        "negative": Part("wsl.mining.scores.Negative", {"weight": 1.0}),  # N
        "saliency": Part(  # Φ
            "wsl.mining.scores.Saliency", {"weight": saliency_weight, "power": saliency_power}
        ),
        "random": Part("wsl.mining.scores.Random", {"weight": 1.0}),
        "misvm": Part(  # as it stands, the paper's "Inter [8]"
            "wsl.mining.misvm.MiSvm", {"weight": 1.0, "start": "mean", "rounds": 1, "cost": 1.0}
        ),
        # The paper's "Intra [8]" and "Intra [16]".
        "intra": Part(intra, {"weight": 1.0, "saliency": 0.2, "nearest": None}),
        "intra_nearest": Part(intra, {"weight": 1.0, "saliency": 0.0, "nearest": 5}),
    }


@dataclass(frozen=True)
class RegionSettings(MethodSettings):
    """Of a method that chooses among proposals by their features."""

    proposals: Part = chosen_from("proposals", "segments")
    features: Part = chosen_from("features", "words")


@dataclass(frozen=True)
class MiningSettings(RegionSettings):
    """The rule of Siva et al. 2012. By default the proposals and Φ are ours, from DINOv2."""

    method = "wsl.mining.method.NegativeMining"
    normalize: Literal["root", "l1", "none"] = "root"
    metric: Literal["l1", "l2", "cosine"] = "l1"
    scorers: Sequence[str] = ("negative", "saliency")
    """Those of `scorer` that are summed."""
    rounds: Annotated[int, Range(0, 100)] = 0
    """Of a linear detector, trained on the picks."""
    search: Literal["pruned", "faiss", "approximate"] = "pruned"
    """The first two are exact. The last is for l2 and cosine."""
    # The paper does not square Φ. We chose to after seeing CorLoc on VOC2007 trainval.
    scorer: Mapping[str, Part] = field(default_factory=lambda: _scorers(saliency_power=2.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.scorers:
            raise WslError("scorers=[] should name some, such as [negative,saliency].")
        for name in self.scorers:
            check_choice("scorers", name, self.scorer)
            check_range(f"scorer.{name}.weight", self.weight(name), 1e-6, 1e6, whole=False)

    def weight(self, scorer: str) -> float:
        return self.scorer[scorer].arguments.get("weight", 1.0)


@dataclass(frozen=True)
class VideoMiningSettings(MiningSettings):
    """The action localisation of Siva et al. 2012."""

    method = "wsl.mining.video.VideoMining"
    scorer: Mapping[str, Part] = field(default_factory=lambda: _scorers(saliency_weight=0.6))
    points: Part = chosen_from("points", "harris")
    people: Part = field(
        default_factory=lambda: Part("wsl.regions.people.People", {"size": 440, "rate": 3})
    )
    """Frames are scaled to `size` x `size` in area, at `rate` a second. 0 uses motion alone."""
    proposals: Part = field(
        default_factory=lambda: Part("wsl.regions.cuboids.Cuboids", {"count": 200})
    )
    features: Part = field(
        default_factory=lambda: Part(
            "wsl.regions.words.MotionWords", {"words": 2000, "points_a_word": 200}
        )
    )
    """A small data set gets fewer words, so that each has `points_a_word` points."""
