"""Answering many questions: here, on Ray, or only as a forecast of the cost."""
