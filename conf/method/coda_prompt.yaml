# CODA-Prompt: each sample's prefix is a weighted sum of components
_target_: mmcl_bench.methods.prompts.coda_prompt.CodaPrompt
components: 10
length: 4
blocks: [0, 1, 2, 3, 4]
orthogonality: 0.0
