_target_: wsl.regions.deep.PooledFeatures
backbone:
  name: resnet50.a1_in1k  # any timm CNN or ViT
  size: 448
  weights: null
