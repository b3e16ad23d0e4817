_target_: wsl.regions.proposals.SegmentProposals
count: 100
