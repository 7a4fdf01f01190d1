# A baseline: the source alone.
extends: finetune
stages:
  target: null
