# Text: the mean of hashed word embeddings, from scratch
_target_: mmcl_bench.models.text.BagOfWords
buckets: 2048
max_words: null  # all of them
tokenizer: unicode
width: 32
