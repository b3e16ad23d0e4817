"""Backbones, proposals with their saliency, and region features."""
