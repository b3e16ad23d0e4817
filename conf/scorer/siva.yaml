# The scorers that `scorers` can name. Add your own with +scorer.mine._target_=my.Scorer
negative:  # N
  _target_: wsl.mining.scores.Negative
  weight: 1.0
saliency:  # Φ
  _target_: wsl.mining.scores.Saliency
  weight: 1.0
  power: 1.0
random:
  _target_: wsl.mining.scores.Random
  weight: 1.0
misvm:  # as it stands, the paper's "Inter [8]"
  _target_: wsl.mining.misvm.MiSvm
  weight: 1.0
  start: mean  # mean or image
  rounds: 1  # null is to convergence
  cost: 1.0  # the SVM's C
intra:  # the paper's "Intra [8]"
  _target_: wsl.mining.intra.IntraClass
  weight: 1.0
  saliency: 0.2
  nearest: null
intra_nearest:  # the paper's "Intra [16]"
  _target_: wsl.mining.intra.IntraClass
  weight: 1.0
  saliency: 0.0
  nearest: 5
