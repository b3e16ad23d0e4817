defaults:
  - common
  - data: demo
  - backbone: dinov2_small
  - _self_
  - experiment: tags
  - override hydra/job_logging: stdout

seed: 0
