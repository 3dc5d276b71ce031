# finetune.yaml, hardened: random doodles on most of the training images.
# They differ in every epoch, so the frozen backbone runs in each, and the epochs are fewer and faster to learn.
out: checkpoints/finetune_hardened
model:
  architecture: resnet50.tv_in1k
  freeze_backbone: true
  lr: 0.005
data:
  root: caltech101
trainer:
  max_epochs: 3
  callbacks:
    - class_path: lit_adv.callbacks.DoodleAugmentation
      init_args:
        share: 0.75
