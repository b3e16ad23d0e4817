"""A trained cascade, with its classes' names and its scores' scale."""

from typing import Any

from torch import nn

from wsl.detectors.cascade.network import Cascade


class Head(nn.Module):
    """A raw score of `midpoint` is reported as 0.5. Several heads can share a backbone."""

    def __init__(self, classes: list[str], network: Cascade, midpoint: float) -> None:
        super().__init__()
        self.classes, self.network, self.midpoint = classes, network, midpoint

    def content(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "midpoint": self.midpoint,
            "width": self.network.width,
            "network_state": {k: v.cpu() for k, v in self.network.state_dict().items()},
        }

    @staticmethod
    def restore(content: dict[str, Any], channels: int, max_proposals: int) -> Head:
        network = Cascade(channels, len(content["classes"]), content["width"], max_proposals)
        network.load_state_dict(content["network_state"])
        return Head(content["classes"], network, content["midpoint"])
