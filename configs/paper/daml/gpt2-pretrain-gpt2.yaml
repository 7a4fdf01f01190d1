# Table 1, GPT2+Pre-Train+GPT2: the sources pooled, with GPT-2 on the sources and the target.
extends: _common.yaml
