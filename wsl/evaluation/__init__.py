"""CorLoc, average precision and recall. The only package that reads true boxes."""
