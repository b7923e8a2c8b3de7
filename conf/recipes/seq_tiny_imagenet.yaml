methods:
  agem:
    optimizer.lr: 0.01
  derpp:
    method.strength: 0.2
    method.label_strength: 0.5
  er:
    method.selection: reservoir
