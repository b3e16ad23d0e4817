"""The error that users are meant to read."""

from collections.abc import Collection


class WslError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do.

    The commands print it without a traceback.
    """


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise WslError(f"{name}={value} is not known. Choose from: {', '.join(choices)}.")


def check_range(name: str, value: object, low: float, high: float, whole: bool = True) -> None:
    kinds = int if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not low <= value <= high:
        kind = "whole number" if whole else "number"
        raise WslError(f"{name}={value} must be a {kind} from {low} to {high}.")
