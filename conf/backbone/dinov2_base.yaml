# Meant for a GPU.
name: vit_base_patch14_reg4_dinov2.lvd142m
size: 518  # 1,369 tokens
weights: null
