# The object-attentional paper's column G16. Give it after a row's config.
model: vgg16.tv_in1k
