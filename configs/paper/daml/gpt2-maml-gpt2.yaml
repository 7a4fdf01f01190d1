# Table 1, GPT2+MAML+GPT2: the whole of DAML.
extends: _common.yaml
stages:
  source:
    class_path: ner_da.MAMLMetaLearner
    epochs: 3
    lr: 3.0e-5
    head_lr: 1.0e-3
