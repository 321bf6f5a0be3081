"""Select-all-that-apply questions about a dialogue, answered with ReX-GoT."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi are imported on first use, so that `rexgot --help` need not load DSPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
