# SmolVLM-256M: answers questions about images
_target_: mmcl_bench.models.pretrained.smolvlm.SmolVLM
pretrained: HuggingFaceTB/SmolVLM-256M-Instruct
revision: null
frozen: false
image_size: null
lora_rank: 8
train_blocks: null
instruction: "\nGive a very brief answer."
max_question_tokens: null  # a number truncates
max_answer_tokens: null
