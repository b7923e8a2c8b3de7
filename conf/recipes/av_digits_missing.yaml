methods:
  finetune:
    optimizer.lr: 3e-2
