# @package _global_
# The rule of Siva et al. 2012, with our proposals and prior, which were tuned on VOC's true boxes.
# Nearer to the paper: proposals=objectness scorer.saliency.power=1
# Its keys and their defaults are MiningSettings, in wsl/mining/settings.py.
defaults:
  - /proposals: segments
  - /features: words
  - /negative_mining_settings
