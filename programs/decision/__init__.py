"""The decision rule: from scores and a prior to a set. It knows nothing of prompts."""
