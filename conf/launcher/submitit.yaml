# @package _global_
# The same launcher as for Slurm, with local processes: a trial before the cluster.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    timeout_min: 240
