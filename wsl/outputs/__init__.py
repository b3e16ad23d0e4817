"""Files that a run writes for people and for other tools."""
