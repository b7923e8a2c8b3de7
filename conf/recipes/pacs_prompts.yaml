methods:
  finetune:
    optimizer.lr: 1e-4
  s_prompts:
    optimizer.lr: 3e-3
