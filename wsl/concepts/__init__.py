"""Concepts from captions: the vocabulary, its pruning, and the refinement of its classifiers."""
