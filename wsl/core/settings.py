"""Frozen settings that check themselves against their annotations. Nothing here needs torch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from wsl.core.errors import WslError, check_choice, check_range
from wsl.core.plugins import Part


@dataclass(frozen=True)
class Range:
    """Inclusive limits, as in `Annotated[int, Range(0, 20)]`."""

    low: float
    high: float


@dataclass(frozen=True)
class Settings:
    """`prefix` is what stands before the fields' names on the command line."""

    prefix: ClassVar[str] = ""

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for name in (one.name for one in fields(self)):
            value = _checked(self.prefix + name, getattr(self, name), hints[name])
            object.__setattr__(self, name, value)


def chosen_from(group: str, option: str) -> Any:
    """A field that a config group fills, by default with conf/<group>/<option>.yaml."""
    return field(default_factory=lambda: Part.option(group, option), metadata={"group": True})


def as_number(text: str) -> Any:
    """Text that is no number is left for the check of its setting to name."""
    try:
        return float(text)
    except ValueError:
        return text


def plain(value: Any) -> Any:
    """Settings as the dictionaries and lists of a config file."""
    if isinstance(value, Settings):
        return {one.name: plain(getattr(value, one.name)) for one in fields(value)}
    if isinstance(value, Part):
        return {"_target_": value.target, **plain(value.arguments)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def updated[S: Settings](settings: S, changes: Mapping[str, Any]) -> S:
    """A copy. A mapping changes only the keys that it names, at any depth."""
    names = [one.name for one in fields(settings)]
    if unknown := [key for key in changes if key not in names]:
        raise WslError(
            f"{settings.prefix}{unknown[0]} is not a setting here. "
            f"These are: {', '.join(settings.prefix + name for name in names)}."
        )
    return replace(settings, **{k: _merged(getattr(settings, k), v) for k, v in changes.items()})


def _merged(old: Any, new: Any) -> Any:
    if not isinstance(new, Mapping) or "_target_" in new:
        return new
    if isinstance(old, Settings):
        return updated(old, new)
    if isinstance(old, Part):
        return Part(old.target, _merged(old.arguments, new))
    if isinstance(old, Mapping):
        return {**old, **{key: _merged(old.get(key), item) for key, item in new.items()}}
    return new


def _checked(key: str, value: Any, hint: Any) -> Any:
    """`value` in the one form in which it is kept, so that equal settings compare equal."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        if value is None and NoneType in parts:
            return None
        return _path(key, value) if Path in parts else _checked(key, value, parts[0])
    if origin is Annotated:
        check_range(key, value, parts[1].low, parts[1].high, whole=parts[0] is int)
        return parts[0](value)
    if origin is Literal:
        check_choice(key, value, parts)
        return value
    if origin is not None and issubclass(origin, Mapping):
        items = _checked(key, value, Mapping).items()
        return {name: _checked(f"{key}.{name}", item, parts[1]) for name, item in items}
    if origin is not None:  # a sequence, for which one item may stand
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return tuple(_checked(key, item, parts[0]) for item in items)
    if hint is Part and isinstance(value, Mapping):
        if "_target_" not in value:
            raise WslError(f"{key} needs a _target_, such as {key}._target_=my_module.MyPart")
        return Part.of(value)
    if not isinstance(value, hint):
        wanted = {bool: "true or false", str: "text"}.get(hint, f"a {hint.__name__}")
        raise WslError(f"{key}={value} must be {wanted}.")
    return value


def _path(key: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise WslError(f"{key}={value} must be a path. In a YAML file, put it in quotes.")
    return os.path.expanduser(value)  # noqa: PTH111  Path's own raises for an unknown user


@dataclass(frozen=True)
class BackboneSettings(Settings):
    """A timm model. Images are scaled to about `size` x `size` pixels in area.

    `weights` is a local file to use instead of the hub's.
    """

    prefix = "backbone."
    name: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    size: Annotated[int, Range(64, 1280)] = 388  # 768 tokens
    weights: str | Path | None = None


DINOV2_BASE = BackboneSettings("vit_base_patch14_reg4_dinov2.lvd142m", 518)  # 1,369 tokens
BACKBONES = {"dinov2_small": BackboneSettings(), "dinov2_base": DINOV2_BASE}


@dataclass(frozen=True)
class MethodSettings(Settings):
    """`method` is the import path of the `Experiment` that takes these settings."""

    method: ClassVar[str]
    backbone: BackboneSettings = field(default=BackboneSettings(), metadata={"group": True})
