# PDALN† with Mean Teacher in place of progressive distillation.
extends: pdaln-dagger.yaml
stages:
  distill:
    class_path: ner_da.MeanTeacher
    steps: 150
    contrastive_weight: 1.0
