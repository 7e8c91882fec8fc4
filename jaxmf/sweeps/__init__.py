"""Run a problem over a grid of parameters. The runner is handed a problem and names none."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
