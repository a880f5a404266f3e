"""Fine-tuning of the parser on upper bodies: run `finetune`, or `label` and then `finetune --teacher`."""
