# The object-attentional paper's column N18. Give it after a row's config.
model: resnet18.tv_in1k
