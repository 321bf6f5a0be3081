"""The programs that the paper compares ReX-GoT with. They share its steps, evidence and vote."""
