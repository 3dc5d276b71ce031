# The object-attentional paper's row OA: SimBA on the object.
attack:
  class_path: object-simba
  init_args:
    max_queries: 20000
    step: 0.2
    detector: yolov4
    saliency: hvpnet
    confidence: 0.3
    activation: 3
data:
  limit: 1000
