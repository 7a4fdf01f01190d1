# Pre-Train+GPT2 on Boson, whose licence forbids passing it on: give your copy as --data.target and --data.test.
extends: pretrain-gpt2.yaml
data: {target: null, allow_overlap: false}
