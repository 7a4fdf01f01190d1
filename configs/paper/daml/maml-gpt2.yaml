# Table 1, MAML+GPT2: meta-learning, with GPT-2 on the target.
extends: gpt2-maml-gpt2.yaml
stages:
  generate_source: null
