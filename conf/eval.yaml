defaults:
  - common
  - data: demo
  - _self_
  - override hydra/job_logging: stdout

# Give one of the two.
run: null  # a run's folder
results: null  # a COCO file: complete, or a plain list of detections
