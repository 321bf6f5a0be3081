"""DSPy adapters for questions with options: how a signature becomes a prompt, and a reply becomes verdicts."""
