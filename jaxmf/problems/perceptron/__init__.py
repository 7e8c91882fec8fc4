"""The binary perceptron: storing patterns, and learning from a teacher."""

from jaxmf.problems.perceptron.ensemble import random_patterns

__all__ = ["random_patterns"]
