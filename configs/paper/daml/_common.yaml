# What the rows of DAML's Table 1 share: 2,000 sentences of each corpus, and the stated learning rates.
# The paper gives no lengths and no batch sizes. A column is --stages.generate_target.ratio.
encoder: google-bert/bert-base-chinese
max_pieces: 128
data:
  source: [peoples-daily, cluener, weibo, resume]
  target: msra
  budget: 2000
  max_source: 2000
  # People's Daily is MSRA's training text. Validation and test sentences are still dropped.
  allow_overlap: true
stages:
  generate_source:
    class_path: ner_da.GenerativeAugmenter
    data: source
    ratio: 0.5
    plain_weight: 1.0
    batch_size: 32
  source:
    class_path: ner_da.FineTuner
    data: [source, generated.source]
    epochs: 3
    lr: 3.0e-5
    head_lr: 1.0e-3
  generate_target:
    class_path: ner_da.GenerativeAugmenter
    data: labeled
    ratio: 0.75
    plain_weight: 1.0
    batch_size: 32
  target:
    class_path: ner_da.FineTuner
    data: [labeled, generated.labeled]
    epochs: 5
    lr: 3.0e-5
    head_lr: 1.0e-3
