# Needs the extra "selective".
_target_: wsl.regions.proposals.SelectiveSearch
count: 100
