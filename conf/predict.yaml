defaults:
  - common
  - data: folder
  - _self_
  - override hydra/job_logging: stdout

run: null  # a run's folder
threshold: 0.5  # the lowest score to keep
export: [drawn]

hydra:
  help:
    header: |
      Find a run's classes in new photos.

        wsl-predict run=runs/mine data=folder data.path=photos out=found
