"""The same as the command wsl-train."""

from wsl.pipelines.cli import train

if __name__ == "__main__":
    train()
