# DAML: meta-learning over the sources, then the target's labels with generated sentences.
extends: finetune
stages:
  generate_source:
    class_path: ner_da.GenerativeAugmenter
    data: source
    ratio: 0  # The paper's 0.5 takes far longer than all other stages, for a gain that is not measured.
    skip_if_trained: true
    max_sentences: 1000
    max_steps: 600
  source:
    class_path: ner_da.MAMLMetaLearner
    skip_if_trained: true
    epochs: 3
    min_steps: 150
    max_steps: 1500
  # A tagger of the real labels alone, to check those of the samples.
  judge:
    class_path: ner_da.FineTuner
    data: labeled
    output: judge
    epochs: 10
    min_steps: 100
  generate_target:
    class_path: ner_da.GenerativeAugmenter
    data: labeled
    judge: judge
    max_steps: 600
  target:
    data: [labeled, generated.labeled]
  # With --data.val, generation is undone if the judge scores higher.
  guard:
    class_path: ner_da.Guard
    baseline: judge
