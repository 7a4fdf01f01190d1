# Plain fine-tuning, then distillation on the target's unlabelled text, undone if it does not help.
# Without target labels or without unlabelled text, it is plain fine-tuning.
extends: finetune
stages:
  holdout:
    class_path: ner_da.Holdout
    requires: unlabeled
  target:
    keep_as: plain
  distill:
    class_path: ner_da.Distiller
    requires: labeled
    epochs: 30
    min_steps: 20
    max_steps: 250
    min_outside_weight: 0.2
  guard:
    class_path: ner_da.Guard
    baseline: plain
  # The held-out labels train too, once they have judged.
  final:
    class_path: ner_da.FineTuner
    requires: heldout
    epochs: 5
    min_steps: 50
    lr_scale: 0.5
