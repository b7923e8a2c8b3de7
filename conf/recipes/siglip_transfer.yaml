methods:
  # Its experts start at zero, so the rate that suits pretrained weights would leave them there.
  moe_adapters:
    optimizer.lr: 1e-3
