_target_: wsl.regions.deep.Fc7
backbone:
  name: vgg16.tv_in1k
  size: 224  # larger is slower, and resolves smaller objects
  weights: null
pooling: shared  # shared: one feature map for all regions; crop: R-CNN's crop-and-warp
