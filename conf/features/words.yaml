_target_: wsl.regions.words.BagOfWords
words: 2000
step: 6  # pixels between SIFT descriptors
bin_size: 6  # pixels a side of each of a descriptor's 4 x 4 bins
