"""The settings of `experiment=webly`, and of the concepts that `experiment=captions` shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from wsl.core.errors import check_range
from wsl.core.plugins import Part
from wsl.core.settings import Range, Settings, chosen_from
from wsl.mining.settings import RegionSettings


@dataclass(frozen=True)
class OpenverseSettings(Settings):
    prefix = "concepts.openverse."
    url: str = "https://api.openverse.org/v1/images/"
    """The server that is sent each concept's name."""
    images: Annotated[int, Range(5, 240)] = 100
    """For each concept. The API gives no more than 240 without a key."""
    interval: Annotated[float, Range(0, 3600)] = 3.0
    """Seconds between searches."""
    contact: str | None = None
    """Your e-mail address or web page, which is sent in the User-Agent."""


@dataclass(frozen=True)
class ConceptSettings(Settings):
    prefix = "concepts."
    tagger: Literal["lexicon", "perceptron"] = "lexicon"
    """The perceptron needs NLTK's weights."""
    least_photos: Annotated[int, Range(1, 10**9)] | None = None
    """That must name a concept. None scales the paper's 50 to the corpus."""
    merge: bool = True
    """Count synonyms and kinds as one concept: man and woman as person."""
    doubt: bool = True
    """A photo that looks like a concept is no negative of it."""
    least_ap: Annotated[float, Range(0, 1)] = 0.1
    """Prune concepts that an SVM on whole images cannot learn. 0 keeps all."""
    keep_scenery: bool = False
    """Box and predict `street` and `field` too. `experiment=webly` always does."""
    examples: Literal["corpus", "folder", "openverse"] = "corpus"
    """That SVM's images."""
    folder: str | Path | None = None
    """For `examples="folder"`: a subfolder for each concept."""
    openverse: OpenverseSettings = OpenverseSettings()


@dataclass(frozen=True)
class PatchSettings(Settings):
    """Eq. 1."""

    prefix = "patches."
    enabled: bool = True
    neighbours: Annotated[int, Range(1, 100)] = 10
    """L."""
    coverage: Annotated[float, Range(0, 1)] = 0.5
    """The share of what can be covered at which the greedy cover stops."""


@dataclass(frozen=True)
class MilSettings(Settings):
    """Eq. 2 to 5."""

    prefix = "mil."
    hidden: Annotated[int, Range(1, 8192)] = 256
    """h, the rows of Γ."""
    rounds: Annotated[int, Range(1, 1000)] = 8
    """Passes over the bags."""
    least_steps: Annotated[int, Range(0, 1_000_000)] = 200
    """A small data set is repeated to reach it."""
    batch_size: Annotated[int, Range(1, 4096)] = 32
    learning_rate: Annotated[float, Range(0, 1000)] = 5.0
    """For 300 concepts or more. It is lower in proportion to the root of fewer."""
    counts: bool = True
    """False takes one key instance, whatever the caption says."""
    overlap: Annotated[float, Range(0, 1)] | None = 0.3
    """The largest IoU between key instances. None is the plain top n."""
    sampled: bool = False
    """Draw one positive and one negative label a bag, as the paper does."""


@dataclass(frozen=True)
class RefineSettings(Settings):
    """Eq. 6 to 8. `strength` is λ, `between` is α and `within` is β."""

    prefix = "refine."
    enabled: bool = True
    strength: Annotated[float, Range(0, 1000)] = 0.002
    between: Annotated[float, Range(0, 1e6)] = 0.0
    within: Annotated[float, Range(0, 1e6)] = 4.0
    clusters: Annotated[int, Range(1, 5000)] | None = None
    """T. None is two thirds of the concepts."""
    steps: Annotated[int, Range(1, 1_000_000)] = 600

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("refine.within", self.within, self.between, 1e6, whole=False)


@dataclass(frozen=True)
class WeblySettings(RegionSettings):
    """The method of Ni et al. 2017. By default the proposals are ours, from DINOv2."""

    method = "wsl.webly.method.Webly"
    features: Part = chosen_from("features", "fc7")
    concepts: ConceptSettings = ConceptSettings(merge=False, doubt=False, keep_scenery=True)
    synonyms: str | Path | None = None
    """A YAML file of further lines like `dog: [pooch]`."""
    patches: PatchSettings = PatchSettings()
    mil: MilSettings = MilSettings()
    refine: RefineSettings = RefineSettings()
