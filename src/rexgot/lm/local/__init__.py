"""The local engine. The only part of `lm` that imports torch."""
