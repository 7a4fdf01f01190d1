# Table 5: PDALN† without the adaptive data; the selector then chooses among source sentences.
extends: pdaln-dagger.yaml
stages:
  anchors: null
