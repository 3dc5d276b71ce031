# One point of the object-attentional paper's Figure 4. The whole sweep, which runs YOLOv4 and HVPNet once an image:
#   for confidence in 0.3 0.5 0.75; do for activation in $(seq 20); do
#     lit-adv attack --config paper/oa.yaml --config paper/figure4.yaml --data.root IMAGENET \
#       --attack.confidence $confidence --attack.activation $activation --out runs/figure4/$confidence-$activation
#   done; done
model: resnet50.tv_in1k
data:
  classes: coco-reduced
