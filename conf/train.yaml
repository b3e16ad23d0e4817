defaults:
  - common
  - data: demo
  - backbone: dinov2_small
  - proposals: segments
  - _self_
  - experiment: negative_mining
  - override hydra/job_logging: stdout

seed: 0
