"""From a caption to its concepts and their counts."""
