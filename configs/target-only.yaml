# A baseline: the target's labels alone.
extends: finetune
stages:
  source: null
