# Table 5: PDALN† without the word MMD.
extends: pdaln-dagger.yaml
stages:
  adapt: {word_weight: 0}
  distill: {word_weight: 0}
