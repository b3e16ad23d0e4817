"""The same as the command wsl-cache."""

from wsl.cli.commands import manage_cache

if __name__ == "__main__":
    manage_cache()
