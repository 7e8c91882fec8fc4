"""Graph coloring: a user's graph, and random graphs."""
