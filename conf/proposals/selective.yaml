_target_: wsl.regions.proposals.SelectiveSearch
count: 100
