# The object-attentional paper's row TD: Bandits-TD.
attack:
  class_path: bandits
  init_args:
    max_queries: 20000
    max_l2: 5
data:
  limit: 1000
