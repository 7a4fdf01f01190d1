# Table 1, Pre-Train+GPT2: the sources pooled, with GPT-2 on the target.
extends: _common.yaml
stages:
  generate_source: null
