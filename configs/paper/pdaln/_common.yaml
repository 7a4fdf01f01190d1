# What the paper states: BERT-base (cased), Adam at 5e-5 with decay, batches of 32. For Chinese, add
#   --encoder google-bert/bert-base-chinese --data.source msra --data.target weibo
# --data.budget 0 gives the unsupervised half of a table.
encoder: google-bert/bert-base-cased
data:
  source: conll2003
  target: wnut2016
  budget: 200
stages:
  source:
    class_path: ner_da.FineTuner
    data: source
    skip_if_trained: true
    epochs: 3
    min_steps: 150
    max_steps: 1500
