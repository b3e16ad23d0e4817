_target_: wsl.data.table.read_table
path: null  # a CSV file with the columns image and tags
classes: null  # use only these; null is all
exclude: []  # leave these out
