# The data of the object-attentional paper's Table 2, as a reconstructed class list. Give it after a row's config.
data:
  classes: coco-reduced
