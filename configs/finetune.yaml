# The last layer of an ImageNet ResNet-50, on Caltech-101.
out: checkpoints/finetune
model:
  architecture: resnet50.tv_in1k
  freeze_backbone: true
  lr: 0.001
data:
  root: caltech101
trainer:
  max_epochs: 20
