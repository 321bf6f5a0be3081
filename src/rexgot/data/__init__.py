"""Questions from files, CICERO, Hugging Face data sets and the bundled sample."""
