"""Language models: local seq2seq engines and OpenAI-compatible servers, behind `dspy.LM`."""
