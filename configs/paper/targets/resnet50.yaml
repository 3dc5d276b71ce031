# The object-attentional paper's column N50. Give it after a row's config.
model: resnet50.tv_in1k
