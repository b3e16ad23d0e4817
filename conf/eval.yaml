defaults:
  - common
  - data: demo
  - _self_
  - override hydra/job_logging: stdout

# Give one of the two.
run: null  # a run's folder
results: null  # a COCO file: complete, or a plain list of detections

# How the detector's classes are matched with the data set's.
match: names  # names: by name, synonym and cluster. best: by AP on the true boxes of `select_on`
select_on: trainval
synonyms: null  # a YAML file of further lines like `dog: [pooch]`

hydra:
  help:
    header: |
      Score a run, or anyone's detections, against true boxes.

        wsl-eval run=runs/mine data=voc data.path=VOC2007 data.split=test out=runs/mine/test
