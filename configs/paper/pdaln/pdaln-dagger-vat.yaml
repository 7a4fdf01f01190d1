# PDALN† with virtual adversarial training in place of progressive distillation.
extends: pdaln-dagger.yaml
stages:
  distill:
    class_path: ner_da.VirtualAdversary
    steps: 150
    contrastive_weight: 1.0
