"""Steiner trees: reinforced max-sum proposes the nodes, and local search finishes the tree."""
