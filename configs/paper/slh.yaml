# The object-attentional paper's row SLH: SimBA in HVPNet's salient region.
attack:
  class_path: simba
  init_args:
    max_queries: 20000
    step: 0.2
    region: saliency
    saliency: hvpnet
data:
  limit: 1000
