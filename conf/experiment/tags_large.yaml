# @package _global_
# The default recipe with a larger backbone, more pixels and a longer schedule. Meant for a GPU.
defaults:
  - tags
  - override /backbone: dinov2_base
  - _self_

collages:
  share: 0.4
  least: 200
  most: 5000

detector:
  epochs: 4
  least_steps: 500
