# The doodle paper's classifier: the last layer of a BYOL ResNet-50, on Caltech-101.
out: checkpoints/finetune_byol
model:
  architecture: resnet50
  # mmpretrain's weights. A lightning-bolts, lightly or byol-convert file works too.
  weights: https://download.openmmlab.com/mmselfsup/1.x/byol/byol_resnet50_16xb256-coslr-200e_in1k/byol_resnet50_16xb256-coslr-200e_in1k_20220825-de817331.pth
  # Of those, only byol-convert's has bare keys. Say torch for a bare state dict that was trained in torch.
  bare_keys: tensorflow
  freeze_backbone: true
  lr: 0.001
data:
  root: caltech101
trainer:
  max_epochs: 20
