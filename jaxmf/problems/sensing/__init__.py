"""Signals seen through a random matrix: compressed sensing, seeded matrices and other channels."""
