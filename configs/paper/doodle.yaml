# Algorithm 1 of Adversarial Doodles, with the paper's settings.
# Add --attack.curves 1 for its other row of results, and --attack.jitter 0 for its ablation.
attack:
  class_path: doodle
  init_args:
    algorithm: paper
    curves: 3
    points: 4
    width: 3  # The paper's 1.5 px, read as diffvg's half width.
    steps: 10000
    draws: 10
    starts: 3
    max_passes: null
    jitter: 1
    lr: 1
    area_weight: 1
data:
  preprocessing: paper
  limit: 400
