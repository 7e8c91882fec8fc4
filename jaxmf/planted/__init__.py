"""Planted models: one line from a prior, a channel or an algorithm to its simulation and its theory."""

from jaxmf.planted.models import GLM, Spiked

__all__ = ["GLM", "Spiked"]
