# @package _global_
# Your CSV, TSV, JSON, Excel or Parquet in dataset.path, or a Hub data set in dataset.hub
defaults:
  - _own
  - _self_
  - override /backbone: auto
dataset:
  _target_: mmcl_bench.data.readers.table.read
  hub: null
  image_root: null  # the directory that relative file paths start from; null is the table's own
  decimal: null  # point or comma; null infers it from the feature columns
  sheet: null  # a workbook's worksheet; null selects it by its header
  join_tables: null  # true concatenates a directory's tables even if they are not named as shards
  all_arrays: null  # true makes every column of arrays an input, even beside a named one
  negative_labels: null  # whether -1 among class indices is a class (keep) or no label (drop)
  columns:  # null looks for the role's own name; false leaves it out
    image: null
    audio: null
    text: null
    question: null
    features: null
    answer: null
    label: null
    domain: null
    task: null
    split: null
    group: null  # rows with one value stay on one side of a cut
