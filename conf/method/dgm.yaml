# Dynamic Generative Memory: a growing, gated GAN whose critic is the classifier
_target_: mmcl_bench.methods.replay.dgm.DGM
latents: 16
hidden: [128, 256]
sparsity: 0.01
max_sharpness: 400.0
generator_steps: 300
