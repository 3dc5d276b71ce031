# The object-attentional paper's row SLY: SimBA in YOLOv4's boxes.
attack:
  class_path: simba
  init_args:
    max_queries: 20000
    step: 0.2
    region: boxes
    detector: yolov4
    confidence: 0.3
data:
  limit: 1000
