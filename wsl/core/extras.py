"""Dependencies that few runs need."""

from collections.abc import Iterator
from contextlib import contextmanager

from wsl.core.errors import WslError


@contextmanager
def extra(name: str, purpose: str) -> Iterator[None]:
    """Around the imports that an extra installs, so that their absence names it."""
    try:
        yield
    except ImportError as error:
        raise WslError(
            f'{purpose} needs the extra "{name}" ({error}).\n'
            f'In a clone of wsl, run: pip install ".[{name}]"'
        ) from error
