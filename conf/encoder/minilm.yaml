# Text: MiniLM, mean-pooled
_target_: mmcl_bench.models.pretrained.encoders.SentenceEncoder
pretrained: sentence-transformers/all-MiniLM-L6-v2
revision: null
max_tokens: null  # a number truncates
lora_rank: ${backbone.lora_rank}
train_blocks: ${backbone.train_blocks}
