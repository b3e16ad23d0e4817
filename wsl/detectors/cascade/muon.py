"""Muon (Jordan et al. 2024) and Adam in one optimiser, since Lightning clips and steps only one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 5  # as in `torch.optim.Muon`
ADAM_RMS = 0.2  # the typical size of Adam's update, to which Muon's is scaled


def orthogonalize(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.Optimizer):
    """Groups that are `orthogonal` take such steps, computed in `dtype`, and the others Adam's."""

    def __init__(self, groups: list[dict[str, Any]], decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"weight_decay": decay})
        self.dtype = dtype

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                direction = self._muon if group["orthogonal"] else self._adam
                for weight in group["params"]:
                    update = direction(weight.grad, self.state[weight])
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.add_(update, alpha=-group["lr"])
        return loss

    def _muon(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        if not state:
            state["mean"] = torch.zeros_like(gradient)
        ahead = gradient.lerp(state["mean"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        matrix = orthogonalize(ahead.to(self.dtype).flatten(1))
        return matrix.reshape(gradient.shape) * (ADAM_RMS * max(matrix.shape) ** 0.5)

    def _adam(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        if not state:
            state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        state["step"] += 1
        mean = state["mean"].lerp_(gradient, 1 - MOMENTUM) / (1 - MOMENTUM ** state["step"])
        square = state["square"].lerp_(gradient.square(), 1 - SQUARE_MOMENTUM)
        return mean / ((square / (1 - SQUARE_MOMENTUM ** state["step"])).sqrt() + 1e-8)
