"""Verdicts on streams."""
