# Table 1, Base: the target alone.
extends: _common.yaml
data: {source: null}
stages:
  generate_source: null
  source: null
  generate_target: null
