# What a backbone or a method needs in every run. An experiment and the command line override it.
backbones:
  # A pretrained model needs few epochs, and without augmentation its frozen part can be cached.
  clip, dinov2, fusion, minilm, siglip, smolvlm, timm, vit, whisper:
    optimizer.lr: auto
    train.epochs: 3
    train.min_steps: 100  # chosen on validation data: docs/configuration.md
    train.batch_size: 32
    train.augment: []
    eval.batch_size: 64

methods:
  ncm, rail, ranpac, zero_shot:
    backbone.frozen: true
  # As in the papers, the loss covers only the task's own classes, or it would push the old ones down.
  coda_prompt, dualprompt, l2p, missing_prompts, s_prompts:
    backbone.frozen: true
    train.candidates: task
    optimizer.lr: 3e-3  # near DualPrompt's published rate; docs/prompts.md has the validation scores
  # The experts take the place of LoRA, at the rate that the authors use for most tasks.
  moe_adapters:
    backbone.lora_rank: 0
    optimizer.lr: 1e-3
