"""Fine-tuning a local model on the prompts of a program."""
