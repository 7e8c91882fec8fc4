"""Spin glasses against temperature, field and bias."""
