methods:
  # One epoch is 15 steps, too few for prompts. These are their default schedule's steps, in batches that suit a CPU.
  coda_prompt, dualprompt, l2p:
    train.min_steps: 100
    train.batch_size: 8
    train.schedule: constant
