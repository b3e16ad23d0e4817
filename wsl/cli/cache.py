"""The command `wsl-cache`. It takes `key=value` as the others do, but has no config to compose."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

from wsl.core.errors import WslError, check_choice
from wsl.core.settings import as_number
from wsl.jobs.cache import Cached, cache_folder, clear_cache, list_cache
from wsl.outputs.tables import aligned, size_text

USAGE = "%(prog)s [list | clear [keep=GB]] [cache=DIR]"
HELP = """list       show what is in the cache; the default
clear      delete what runs can make again and none is using
keep=GB    but for so much of what was used last
cache=DIR  by default $WSL_CACHE, or ~/.cache/wsl"""
KEYS = {"list": ("cache",), "clear": ("cache", "keep")}


def main() -> None:
    parser = ArgumentParser(None, USAGE, HELP, formatter_class=RawDescriptionHelpFormatter)
    _, words = parser.parse_known_args()
    action = " ".join(word for word in words if "=" not in word) or "list"
    options = dict(word.split("=", 1) for word in words if "=" in word)
    check_choice("action", action, KEYS)
    if unknown := options.keys() - KEYS[action]:
        raise WslError(
            f"{min(unknown)} is no key of {action}, which has: {', '.join(KEYS[action])}."
        )
    folder = cache_folder(options.get("cache"))
    if action == "clear":
        print(f"Removed {size_text(clear_cache(folder, as_number(options.get('keep', '0'))))}.")
    print(_listing(folder, list_cache(folder)))


def _listing(folder: Path, entries: list[Cached]) -> str:
    if not entries:
        return f"{folder} holds nothing of wsl's."
    rows = [
        (
            one.folder.name,
            size_text(one.size),
            f"{one.used:%Y-%m-%d %H:%M}",
            "kept" if one.kept else "in use" if one.in_use else "-",
        )
        for one in entries
    ]
    total, kept = sum(one.size for one in entries), sum(one.size for one in entries if one.kept)
    table = aligned(("folder", "size", "last used", "state"), rows)
    return f"{table}\n{folder} holds {size_text(total)}, of which {size_text(kept)} is always kept."
