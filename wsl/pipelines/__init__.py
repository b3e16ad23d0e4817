"""The stages in order. The only package that knows Hydra."""
