"""The decision rule: from readings to scores, and from scores and a prior to a set. It knows nothing of prompts."""
