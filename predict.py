"""The same as the command wsl-predict."""

from wsl.pipelines.cli import predict

if __name__ == "__main__":
    predict()
