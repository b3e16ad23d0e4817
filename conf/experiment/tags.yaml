# @package _global_
# Guesses from heat maps, objects from negative mining, and a detector that learns from both.
# Its keys and their defaults are TagsSettings, in wsl/discovery/settings.py.
defaults:
  - /tags_settings
