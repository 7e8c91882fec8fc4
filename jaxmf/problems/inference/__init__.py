"""Marginals, log Z and the most probable configuration of a user's model."""
