defaults:
  - common
  - data: demo
  - backbone: dinov2_small
  - _self_
  - experiment: tags
  - launcher: null
  - sweeper: null
  - override hydra/job_logging: stdout

seed: 0
devices: 1  # processes on each machine, one for each GPU
nodes: 1  # machines, under Slurm; torchrun gives both itself
objective: null  # the metric that a sweeper optimises, such as corloc; tightness needs no boxes

hydra:
  help:
    header: |
      Find the boxes of tagged or captioned photos, and train a detector on them.

        wsl-train data=table data.path=labels.csv out=runs/mine
        wsl-train experiment=captions data=table data.path=captions.csv out=runs/web
