_target_: wsl.regions.stip.LaptevFiles
path: null  # a folder with <video's name>.txt for each video
