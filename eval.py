"""The same as the command wsl-eval."""

from wsl.pipelines.cli import evaluate

if __name__ == "__main__":
    evaluate()
