# Another tool's proposals.
_target_: wsl.regions.imported.ImportedProposals
path: null  # one file, or a folder with a file for each image
format: null  # selective_search, detectron, detectron2; in a folder: mcg, fast_rcnn, objectness
count: 100
