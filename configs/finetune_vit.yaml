# All layers of a ViT-B/32, on Caltech-101.
out: checkpoints/finetune_vit
model:
  architecture: vit_base_patch32_224.augreg_in1k
  # A ViT-B/16, with its embeddings resampled. null starts from the paper's ViT-B/32 instead.
  weights: google/vit-base-patch16-224
  freeze_backbone: false
  lr: 0.00005
  head_lr: 0.001
data:
  root: caltech101
  batch_size: 32
trainer:
  max_epochs: 3
