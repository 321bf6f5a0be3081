"""Written reasoning: verdicts that a model writes, with its reasons."""
