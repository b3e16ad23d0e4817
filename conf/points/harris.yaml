_target_: wsl.regions.stip.Stip
size: 240  # frames are scaled to size x size pixels in area
rate: 15  # frames a second
