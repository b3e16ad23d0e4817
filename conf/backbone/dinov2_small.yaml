name: vit_small_patch14_reg4_dinov2.lvd142m  # a timm ViT with a class token
size: 388  # images are scaled to about size x size pixels in area: 768 tokens
weights: null  # a local file to use instead of the hub's
