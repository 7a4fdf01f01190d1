# PDALN, which has no selector, with virtual adversarial training.
extends: pdaln-dagger-vat.yaml
stages:
  select: null
  distill: {data: augmented}
