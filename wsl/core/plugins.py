"""Parts that users name with `_target_`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml

from wsl.core.errors import WslError, check_choice

# conf/ is inside the package in a wheel, and beside it in a checkout.
_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


@dataclass(frozen=True)
class Part:
    """A reader, proposer, extractor or scorer: what to call, by import path, and with what."""

    target: str
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, section: Mapping[str, Any]) -> Part:
        arguments = dict(section)
        return cls(str(arguments.pop("_target_", None)), arguments)

    @classmethod
    def option(cls, group: str, name: str, **arguments: Any) -> Part:
        """What `group=name` is on the command line, as in `Part.option("features", "fc7")`."""
        check_choice(group, name, sorted(file.stem for file in (CONF / group).glob("*.yaml")))
        section = yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes())
        for base in section.pop("defaults", []):
            if base != "_self_":
                section = {**cls.option(group, base).arguments, **section}
        return cls.of(section | arguments)

    def without(self, *names: str) -> Part:
        return Part(self.target, {k: v for k, v in self.arguments.items() if k not in names})

    def build(self, **extra: Any) -> Any:
        """Call the target. Hydra's `instantiate` would bury our errors in its own."""
        try:
            maker = resolve_name(self.target)
        except WslError:  # the module needs an extra
            raise
        except (ImportError, ValueError, AttributeError) as error:
            raise WslError(
                f"_target_={self.target} cannot be imported. Is it on PYTHONPATH?"
            ) from error
        return maker(**{**self.arguments, **extra})
