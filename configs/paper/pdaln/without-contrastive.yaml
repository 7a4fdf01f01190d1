# Table 5: PDALN† without the contrastive loss.
extends: pdaln-dagger.yaml
stages:
  adapt: {contrastive_weight: 0}
  distill: {contrastive_weight: 0}
