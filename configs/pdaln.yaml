# PDALN†, with its added losses at small weights, and ending on the target's labels.
# With --data.val it is undone if it scores below plain fine-tuning.
extends: finetune
stages:
  plain:
    class_path: ner_da.FineTuner
    data: labeled
    requires: val
    output: plain
    epochs: 10
    min_steps: 100
  anchors:
    class_path: ner_da.AnchorAugmenter
  select:
    class_path: ner_da.AdversarialSelector
    steps: 100
    batch_size: 16
    lr_scale: 0.25
  adapt:
    class_path: ner_da.MMDAdapter
    word_weight: 0.01
    contrastive_weight: 0.005
    steps: 150
    lr_scale: 0.25
  distill:
    class_path: ner_da.ProgressiveDistiller
    steps: 150
    gamma: 0.95
    word_weight: 0.01
    contrastive_weight: 0.005
    lr_scale: 0.25
  target: {}
  guard:
    class_path: ner_da.Guard
