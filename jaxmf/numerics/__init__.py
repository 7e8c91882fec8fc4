"""Numerical building blocks that know nothing about inference."""

from jaxmf.numerics.compiled import watch_maps

watch_maps()
