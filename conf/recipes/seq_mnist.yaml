methods:
  agem:
    method.replay_batch_size: 128
    optimizer.lr: 0.1
  derpp:
    method.strength: 1.0
    method.label_strength: 0.5
  er:
    method.selection: reservoir
    optimizer.lr: 0.1
