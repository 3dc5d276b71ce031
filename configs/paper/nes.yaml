# The object-attentional paper's row NES.
attack:
  class_path: nes
  init_args:
    max_queries: 20000
    max_l2: 5
data:
  limit: 1000
