"""Negative mining over objects: which of a photo's regions does each tag mean?"""
