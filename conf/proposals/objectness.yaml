# Colours and edges alone, as in Siva et al. 2012. Use it with scorer.saliency.power=1.
_target_: wsl.regions.objectness.Objectness
count: 100
