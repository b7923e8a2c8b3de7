methods:
  # The authors' weights are those of experiment=cifar100_vit_in1k.
  coda_prompt:
    train.epochs: 20
    train.batch_size: 128
    train.schedule: cosine
    optimizer.lr: 1e-3
  # The authors' code on one device: its rate is 0.03 × batch size / 256.
  dualprompt:
    train.batch_size: 24
    optimizer.lr: 0.0028125
    trainer.gradient_clip_val: 1.0
  l2p:
    method.pool_size: 10
    method.top_k: 4
    method.length: 10
    method.key_weight: 1.0
    method.diversify: false
    method.read: prompts
    optimizer.lr: 0.001875
    trainer.gradient_clip_val: 1.0
  # The authors' first-task schedule and width, with LoRA and Adam in place of their adapter and SGD.
  ranpac:
    method.width: 10000
    backbone.frozen: false
    train.epochs: 20
    train.batch_size: 48
    train.schedule: cosine
