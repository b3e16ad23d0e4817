tagger: lexicon  # lexicon, or perceptron, which needs NLTK's weights
least_photos: null  # that must name a concept; null scales the paper's 50 to the corpus
merge: true  # count synonyms and kinds as one concept: man and woman as person
doubt: true  # a photo that looks like a concept is no negative of it
least_ap: 0.1  # prune concepts that an SVM on whole images cannot learn; 0 keeps all
examples: corpus  # that SVM's images: corpus, folder or openverse
folder: null  # for examples=folder: a subfolder for each concept
openverse:  # for examples=openverse, which sends each concept's name to this server
  url: https://api.openverse.org/v1/images/
  images: 100  # for each concept
  interval: 3.0  # seconds between searches
