"""Users' text as names."""

from unicodedata import normalize


def class_name(text: object) -> str:
    """One spelling for `Dog`, ` dog ` and `DOG`."""
    return " ".join(normalize("NFC", str(text)).lower().split())
