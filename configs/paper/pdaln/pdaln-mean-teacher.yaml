# PDALN, which has no selector, with Mean Teacher.
extends: pdaln-dagger-mean-teacher.yaml
stages:
  select: null
  distill: {data: augmented}
