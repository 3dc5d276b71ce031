# The object-attentional paper's row BA: SimBA on the whole image.
attack:
  class_path: simba
  init_args:
    max_queries: 20000
    step: 0.2
data:
  limit: 1000
