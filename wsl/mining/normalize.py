"""The normalisations of Siva et al. 2012, section 3.2."""

from torch import Tensor

from wsl.core.errors import check_choice

# Eq. 3 divides by the mass, which favours small boxes. Not dividing favours large ones.
# Eq. 4 divides by the root of the mass, and lies between.
POWERS = {"root": 0.5, "l1": 1.0, "none": 0.0}


def normalize(features: Tensor, how: str) -> Tensor:
    """Divide each (..., dimensions) vector by a power of its mass, the sum of its magnitudes."""
    check_choice("normalize", how, POWERS)
    features = features.float()
    mass = features.abs().sum(dim=-1, keepdim=True)
    return features / mass.masked_fill(mass == 0, 1) ** POWERS[how]
