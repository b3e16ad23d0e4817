# @package _global_
# The method of Ni et al. 2017, on our proposals. docs/papers.md lists the departures.
# Its keys and their defaults are WeblySettings, in wsl/webly/settings.py.
defaults:
  - /proposals: segments
  - /features: fc7
  - /webly_settings
