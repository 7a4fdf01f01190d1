extends: finetune
