_target_: wsl.data.folder.read_folder
path: null  # images without labels, for predict
