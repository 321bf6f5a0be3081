"""DSPy modules: the three steps, ReX-GoT, its ablations and the baselines."""
