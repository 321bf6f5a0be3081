"""How a signature becomes prompts, and how replies become verdicts."""
