# PDALN† as published: unguarded, with the contrastive loss at weight 1 and no last stage on the labels alone.
# The paper gives no α, β, γ, ρ or number of rounds; these are the stages' defaults.
extends: _common.yaml
stages:
  anchors:
    class_path: ner_da.AnchorAugmenter
  select:
    class_path: ner_da.AdversarialSelector
    steps: 100
    batch_size: 16
  adapt:
    class_path: ner_da.MMDAdapter
    steps: 150
    contrastive_weight: 1.0
  distill:
    class_path: ner_da.ProgressiveDistiller
    steps: 150
    contrastive_weight: 1.0
