# Table 5: PDALN† without the teacher's term of Eq. 17.
extends: pdaln-dagger.yaml
stages:
  distill: {gamma: 0}
