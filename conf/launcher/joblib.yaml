# @package _global_
# A sweep's jobs side by side on one machine. Needs the extra "sweeps".
defaults:
  - override /hydra/launcher: joblib

hydra:
  launcher:
    n_jobs: 2  # they share the cores
