# Deep Generative Replay: replays a generator's samples, labelled by the previous model
_target_: mmcl_bench.methods.replay.dgr.DGR
generator: vae  # or gan
latents: 100
hidden: [400, 400]
generator_steps: 400
