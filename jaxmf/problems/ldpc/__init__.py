"""Decoding random LDPC codes."""
