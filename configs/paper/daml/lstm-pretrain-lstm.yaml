# Table 1, LSTM+Pre-Train+LSTM: the sources pooled, with the LSTM on the sources and the target.
extends: _common.yaml
stages:
  generate_source: {generator: lstm, plain_weight: 0.0}
  generate_target: {generator: lstm, plain_weight: 0.0}
