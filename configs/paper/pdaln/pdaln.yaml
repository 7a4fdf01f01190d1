# The earlier PDALN: no selector, so all the augmented sentences are distilled on.
extends: pdaln-dagger.yaml
stages:
  select: null
  distill: {data: augmented}
