methods:
  agem:
    method.replay_batch_size: 128
    optimizer.lr: 0.03
  derpp:
    method.strength: 0.2
    method.label_strength: 0.5
    optimizer.lr: 0.03
  er:
    method.selection: reservoir
    method.replay_batch_size: 128
  pnn:
    optimizer.lr: 0.03
  si:
    method.strength: 0.5
    method.damping: 1.0
    optimizer.lr: 0.03
