# Audio: Whisper-tiny's encoder
_target_: mmcl_bench.models.pretrained.encoders.WhisperEncoder
pretrained: openai/whisper-tiny
revision: null
lora_rank: ${backbone.lora_rank}
train_blocks: ${backbone.train_blocks}
