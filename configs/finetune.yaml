# Plain fine-tuning: the source, then the target's labels. Every other recipe is measured against this.
stages:
  source:
    class_path: ner_da.FineTuner
    data: source
    skip_if_trained: true
    epochs: 3
    min_steps: 150
    max_steps: 1500
  target:
    class_path: ner_da.FineTuner
    data: labeled
    epochs: 10
    min_steps: 100
