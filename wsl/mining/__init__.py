"""Scores that say which region of a tagged image is the object."""
