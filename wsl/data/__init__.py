"""Readers for each kind of source, the feature store and the data modules."""
