"""Which words name the same thing."""

from importlib.resources import files
from pathlib import Path

import yaml

from wsl.core.errors import WslError
from wsl.core.names import class_name


class Synonyms:
    """The built-in table, extended by a user's YAML file of `name: [word, ...]`.

    The user's lines win. So `man: []` takes "man" out of "person", though the two stay related.
    """

    def __init__(self, extra: str | Path | None = None) -> None:
        text = (files("wsl.text") / "synonyms.yaml").read_text(encoding="utf-8")
        self._built_in, own = _read(text, "synonyms.yaml"), {}
        if extra is not None:
            file = Path(str(extra)).expanduser()
            if not file.is_file():
                raise WslError(f"{file}: no such file. It should hold lines like `dog: [pooch]`.")
            own = _read(file.read_bytes(), file)
        self._names = {word: own.get(name, name) for word, name in self._built_in.items()} | own

    def name(self, word: str) -> str:
        return self._names.get(word, word)

    def family(self, word: str) -> str:
        """Words of one family may stand for the same object, even where they are kept apart."""
        return self._built_in.get(self.name(word), self.name(word))


def _read(content: str | bytes, origin: str | Path) -> dict[str, str]:
    try:
        table = yaml.load(content, yaml.BaseLoader) or {}  # so that "no" and "007" stay text
        pairs = [
            (class_name(word), class_name(name))
            for name, words in table.items()
            for word in [name, *(words.split(",") if isinstance(words, str) else words)]
        ]
    except (yaml.YAMLError, AttributeError) as error:
        raise WslError(
            f"{origin} should hold lines like `dog: [pooch, mutt]` ({error})."
        ) from error
    names: dict[str, str] = {}
    for word, name in pairs:
        if word and names.setdefault(word, name) != name:
            raise WslError(f'{origin}: "{word}" is under both "{names[word]}" and "{name}".')
    return names
