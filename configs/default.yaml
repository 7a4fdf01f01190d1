# Plain fine-tuning, distilled on the target's unlabelled text and averaged with a fine-tune on noised labels.
# It is undone if it scores below plain fine-tuning. Without target labels it is the source model.
extends: finetune
stages:
  holdout:
    class_path: ner_da.Holdout
  target:
    keep_input_as: untuned
    keep_as: plain
  distill:
    class_path: ner_da.Distiller
    requires: labeled
    epochs: 30
    min_steps: 20
    max_steps: 250
    min_outside_weight: 0.2
  noised:
    class_path: ner_da.FineTuner
    data: labeled
    model: untuned
    output: noised
    epochs: 10
    min_steps: 100
    mask_share: 0.1
    swap_share: 0.2
  average:
    class_path: ner_da.WeightAverager
    models: [main, noised]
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
    mask_share: 0.1
    swap_share: 0.2
