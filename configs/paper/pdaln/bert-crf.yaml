# The BERT+CRF row: one training run on the source and the target's labels, pooled.
extends: _common.yaml
stages:
  source: {data: [source, labeled], skip_if_trained: false}
