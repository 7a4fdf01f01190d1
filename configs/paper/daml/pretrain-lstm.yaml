# Table 1, Pre-Train+LSTM: the sources pooled, with the LSTM on the target.
extends: lstm-pretrain-lstm.yaml
stages:
  generate_source: null
