# @package _global_
# Each of a sweep's jobs as a Slurm job. Needs the extra "sweeps".
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    nodes: ${nodes}
    tasks_per_node: ${devices}
    gpus_per_node: ${devices}
    cpus_per_task: 8
    mem_gb: 32
    timeout_min: 240
    max_num_timeout: 3  # a job that runs out of time is queued again, and resumes
