"""A frozen timm ViT, made faster in bfloat16 on a CPU. Its output differs only by rounding."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from wsl.regions.softmax import softmax_


class PackedLinear(nn.Module):
    """Holds its weights in oneDNN's layout, into which `nn.Linear` copies them at every call."""

    def __init__(self, layer: nn.Linear, rows: int) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, rows)
        self.bias = layer.bias

    def forward(self, values: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(values, self.packed, self.bias, "none", [], "")


class HeadByHead(nn.Module):
    """Attention for one image. One head's scores fit in a core's cache, and all heads' do not."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv, self.proj = attention.qkv, attention.proj
        self.heads, self.scale = attention.num_heads, attention.scale

    def forward(self, tokens: Tensor, **masks: Any) -> Tensor:
        parts = self.qkv(tokens)[0].unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        heads = zip(parts[0] * self.scale, parts[1], parts[2], strict=True)
        return self.proj(torch.cat([softmax_(q @ k.T) @ v for q, k, v in heads], 1)[None])


def _remember_positions(model: Any) -> None:
    """timm scales its position embeddings to each image anew, and photos have few shapes."""
    embed = model._pos_embed

    @lru_cache(maxsize=64)
    def of_blank(shape: torch.Size) -> Tensor:
        return embed(model.pos_embed.new_zeros(shape))

    def remembered(patches: Tensor) -> Tensor:
        tokens, patches = of_blank(patches.shape).clone(), patches.flatten(1, 2)
        tokens[:, -patches.shape[1] :] += patches
        return tokens

    model._pos_embed = remembered


def accelerate(model: Any, tokens: int) -> None:
    """Only plain blocks change. The last keeps timm's attention, from which its map is taken."""
    from timm.layers import Attention, Mlp
    from timm.models import VisionTransformer

    if not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return
    if type(model) is VisionTransformer and model.pos_embed is not None:
        _remember_positions(model)
    for block in model.blocks:
        attention = block.attn
        attention.fused_attn = False  # torch's fused attention is slower here than plain products
        layers = {type(part) for part in attention.children()}
        plain = layers <= {nn.Linear, nn.Dropout, nn.Identity} and not getattr(
            attention, "gate", None
        )
        if plain and type(attention) is Attention and type(getattr(block, "mlp", None)) is Mlp:
            for owner, names in ((attention, ("qkv", "proj")), (block.mlp, ("fc1", "fc2"))):
                for name in names:
                    setattr(owner, name, PackedLinear(getattr(owner, name), tokens))
            if block is not model.blocks[-1]:
                block.attn = HeadByHead(attention)
