# The BiLSTM+CRF row, here without pretrained word vectors.
extends: bert-crf.yaml
encoder: bilstm
stages:
  source: {epochs: 10, max_steps: 3000, head_lr: 0.005}
