"""Receiving OTLP and storing it."""
