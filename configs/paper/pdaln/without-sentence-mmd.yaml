# Table 5: PDALN† without the sentence MMD.
extends: pdaln-dagger.yaml
stages:
  adapt: {sentence_weight: 0}
  distill: {sentence_weight: 0}
